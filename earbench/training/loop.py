"""The one training loop. It takes decoded audio and needs only torch, NumPy and SciPy."""

import copy
import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from earbench.audio.errors import InputError
from earbench.models.layers import warm_up_gates
from earbench.models.networks import Network, build_network, take_weights
from earbench.training.corpus import Sources
from earbench.training.discriminator import Adversary
from earbench.training.objectives import Batch, batches, loss_of, training_loss
from earbench.training.optimiser import Optimiser
from earbench.training.recipes import Recipe
from earbench.training.replay import Replayed

SAVE_EVERY_SECONDS = 20.0
_VALIDATIONS = 20
_VALIDATION_BATCHES = (4, 24)  # one for each 200 steps, so that validating stays a few per cent of a run
_VALIDATION_BATCH = 16  # examples, at most
_VALIDATION_SEED = 2**31  # the same examples for every recipe and seed


@dataclass
class Progress:
    step: int = 0
    seconds: float = 0.0  # of processor time on a CPU, of wall time on a GPU
    loss: float = float("nan")  # smoothed
    best_step: int = 0
    curve: list[dict[str, float]] = field(default_factory=list)  # step, training loss, validation loss


def _has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware has it; emulated, it is far slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _steps_are_alike(recipe: Recipe) -> bool:
    """A warm-up changes what a step does. Checkpointing and torch's inverse STFT read values back from the GPU."""
    is_direct = getattr(recipe.network, "head", "") == "direct"
    return not (recipe.gate_warm_up or recipe.network.checkpoint_gate or is_direct)


def fit(
    recipe: Recipe,
    sources: Sources,
    resume_file: Path,
    device: torch.device,
    report: Callable[[Progress], None] = lambda progress: None,
    start: Network | None = None,
) -> tuple[Network, Progress]:
    """Train, continuing from `resume_file` if it exists, or else from `start`. Returns the best-validated network."""
    torch.manual_seed(recipe.seed)
    network = build_network(recipe.task, recipe.network).to(device)
    if start:
        take_weights(network, start)
    optimiser, progress = Optimiser(network, recipe), Progress()
    adversary = Adversary(recipe, device) if recipe.adversarial_weight else None
    best: dict[str, Tensor] = {}
    if resume_file.exists():
        saved = torch.load(resume_file, map_location=device, weights_only=True)
        network.load_state_dict(saved["network"])
        optimiser.load_state_dict(saved["optimiser"])
        if adversary:
            adversary.load_state_dict(saved["adversary"])
        progress, best = Progress(**saved["progress"]), saved["best"]

    training, validation = sources.split()
    batch_at = batches(recipe, training, recipe.seed, device)
    fewest, most = _VALIDATION_BATCHES
    count = min(max(recipe.steps // 200, fewest), most)
    # Whatever is added to them in training, variants of one mix are validated on the same examples.
    plain = replace(
        recipe, batch=min(recipe.batch, _VALIDATION_BATCH), babble=Recipe.babble, phase_rotation=0.0, band_masking=0.0
    )
    held_out = list(map(batches(plain, validation, _VALIDATION_SEED, device), range(count)))
    bfloat16 = _has_bfloat16(device)
    clock = time.process_time if device.type == "cpu" else time.monotonic
    saved_at = time.monotonic()

    def learn(batch: Batch) -> Tensor:
        critic = partial(adversary.judge, step=progress.step) if adversary else None
        loss = training_loss(network, batch, recipe, bfloat16, progress.step, critic)
        optimiser.step(loss)
        return loss.detach()

    take_step = Replayed(learn, device) if device.type == "cuda" and _steps_are_alike(recipe) else learn
    while progress.step < recipe.steps:
        began = clock()
        optimiser.schedule(progress.step)
        loss = take_step(batch_at(progress.step)).item()
        progress.step += 1
        if math.isfinite(loss):
            weight = max(0.02, 1 / progress.step)
            progress.loss = loss if math.isnan(progress.loss) else (1 - weight) * progress.loss + weight * loss

        if progress.step % max(recipe.steps // _VALIDATIONS, 50) == 0 or progress.step == recipe.steps:
            network.eval()
            warm_up_gates(network, 1.0)  # what is validated is the network as it would be saved
            with torch.no_grad():
                score = torch.stack([loss_of(network, batch, recipe, False) for batch in held_out]).mean().item()
            network.train()
            if score < min((point["validation"] for point in progress.curve), default=float("inf")):
                best, progress.best_step = copy.deepcopy(network.state_dict()), progress.step
            progress.curve.append({"step": progress.step, "training": progress.loss, "validation": score})
        progress.seconds += clock() - began

        if time.monotonic() - saved_at >= SAVE_EVERY_SECONDS or progress.step == recipe.steps:
            state = {"network": network.state_dict(), "optimiser": optimiser.state_dict(), "best": best}
            if adversary:
                state["adversary"] = adversary.state_dict()
            unfinished = resume_file.with_suffix(".partial")
            torch.save(state | {"progress": asdict(progress)}, unfinished)
            unfinished.replace(resume_file)  # in one step, so that a kill never leaves half a file
            saved_at = time.monotonic()
        report(progress)

    if not best:
        raise InputError("training diverged: the validation loss was never finite; try --set learning_rate=0.001")
    network.load_state_dict(best)
    return network.cpu().eval(), progress
