"""Muon for the hidden weight matrices and AdamW for everything else, on one schedule."""

from typing import Any

import torch
from torch import nn

from earbench.training.recipes import Recipe

_CLIP_NORM = 3.0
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
        self._optimisers: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(others, weight_decay=0.0, betas=(0.9, 0.99), fused=True),
            torch.optim.Muon(
                [{"params": list(self._matrices.values())}],
                weight_decay=recipe.weight_decay,
                adjust_lr_fn="match_rms_adamw",
            ),
        ]

    def step(self, loss: torch.Tensor, step: int) -> None:
        """Learn from the loss of this step. A gradient that is not finite is skipped."""
        for weight in self._parameters:
            weight.grad = None
        loss.backward()
        if not nn.utils.clip_grad_norm_(self._parameters, _CLIP_NORM, foreach=True).isfinite():
            return
        for weight, matrix in self._matrices.items():
            matrix.grad = None if weight.grad is None else weight.grad.flatten(1)
        steps = self._recipe.steps
        share = min(1.0, (step + 1) / (_WARM_UP_SHARE * steps), (steps - step) / (_DECAY_SHARE * steps))
        for optimiser in self._optimisers:
            optimiser.param_groups[0]["lr"] = share * self._recipe.learning_rate
            optimiser.step()

    def state_dict(self) -> list[dict[str, Any]]:
        return [optimiser.state_dict() for optimiser in self._optimisers]

    def load_state_dict(self, states: list[dict[str, Any]]) -> None:
        for optimiser, state in zip(self._optimisers, states, strict=True):
            optimiser.load_state_dict(state)
