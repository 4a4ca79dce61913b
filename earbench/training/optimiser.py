"""Muon for the hidden weight matrices and AdamW for everything else, on one schedule."""

from typing import Any

import torch
from torch import nn

from earbench.training.recipes import Recipe

_CLIP_NORM = 3.0
# cuDNN runs LSTMs in float16, where small gradients would round to zero. Each overflow halves the scale.
_LOSS_SCALE = 1024.0
_WARM_UP_SHARE, _DECAY_SHARE = 0.01, 0.6


class Optimiser:
    def __init__(self, network: nn.Module, recipe: Recipe) -> None:
        self._recipe, self._parameters = recipe, list(network.parameters())
        # Muon takes matrices only, so it gets flat views that share the kernels' memory.
        self._matrices = {
            weight: weight.detach().flatten(1)
            for module in network.modules()
            if not isinstance(module, nn.LayerNorm)
            for weight in module.parameters(recurse=False)
            if weight.dim() > 1 and min(weight.shape[:2]) >= 8
        }
        others = [weight for weight in self._parameters if weight not in self._matrices]
        rate, device = recipe.learning_rate, self._parameters[0].device
        self._optimisers: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(
                others, rate, (0.9, 0.99), weight_decay=0.0, fused=True, capturable=device.type == "cuda"
            ),
            torch.optim.Muon(
                [{"params": list(self._matrices.values())}], rate, recipe.weight_decay, adjust_lr_fn="match_rms_adamw"
            ),
        ]
        self._share, self._scale = torch.ones((), device=device), torch.tensor(_LOSS_SCALE, device=device)

    def schedule(self, step: int) -> None:
        steps = self._recipe.steps
        self._share.fill_(min(1.0, (step + 1) / (_WARM_UP_SHARE * steps), (steps - step) / (_DECAY_SHARE * steps)))

    def step(self, loss: torch.Tensor) -> None:
        """Learn from the loss. A gradient that is not finite counts as zero.

        Nothing here reads a tensor's value, so that a GPU can replay it. For that reason the optimisers keep their
        highest rate, and the weights move only the scheduled share of the way.
        """
        for weight in self._parameters:
            weight.grad = None
        (loss * self._scale).backward()
        gradients = [weight.grad for weight in self._parameters if weight.grad is not None]
        norm = nn.utils.get_total_norm(gradients, foreach=True)
        scale = torch.minimum(_CLIP_NORM / norm, 1 / self._scale)
        self._scale.copy_(torch.where(norm.isfinite(), self._scale, (self._scale / 2).clamp(min=1)))
        for gradient in gradients:
            gradient.mul_(scale).nan_to_num_(0.0)
        for weight, matrix in self._matrices.items():
            matrix.grad = None if weight.grad is None else weight.grad.flatten(1)
        with torch.no_grad():
            before = [weight.clone() for weight in self._parameters]
            for optimiser in self._optimisers:
                optimiser.step()
            for weight, start in zip(self._parameters, before, strict=True):
                torch.lerp(start, weight, self._share, out=weight)

    def state_dict(self) -> list[dict[str, Any]]:
        return [optimiser.state_dict() for optimiser in self._optimisers]

    def load_state_dict(self, states: list[dict[str, Any]]) -> None:
        """The momenta alone: the settings are those of this recipe and device."""
        for optimiser, state in zip(self._optimisers, states, strict=True):
            optimiser.load_state_dict(state | {"param_groups": optimiser.state_dict()["param_groups"]})
