"""From folders of audio to a checkpoint among the systems."""

import copy
import logging
import re
from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, Never

import torch
from filelock import FileLock, Timeout
from tqdm import tqdm

from earbench.core.errors import InputError
from earbench.core.home import write_whole
from earbench.core.numbers import number
from earbench.models.base import Network, NetworkConfig
from earbench.models.cards import CARD, STEPS, Card, read_card, trained_folder
from earbench.models.checkpoints import load_checkpoint, save_checkpoint
from earbench.models.networks import architecture_of, build_network
from earbench.system.catalogue import check_name, checkpoint_named, is_taken
from earbench.training.data import Folders, Pairs, TrainingData, json_hash
from earbench.training.earlier_recipes import FIRST_FIELDS, REVISION
from earbench.training.loop import fit
from earbench.training.recipes import RECIPES, Recipe
from earbench.training.run_state import Progress, RunFiles
from earbench.training.settings import card_named, changed_recipe, recipe_with, refuse_removed

log = logging.getLogger(__name__)


def _device(name: str | None) -> torch.device:
    name = name or ("cuda" if torch.cuda.is_available() else "cpu")
    if not re.fullmatch(r"cpu|cuda(:\d+)?", name):
        raise InputError(f"the device must be cpu, cuda or cuda:N, not '{name}'")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(f"PyTorch {torch.__version__} finds no {name} device here; use --device cpu")
    return device


def _identifying(part: Recipe | NetworkConfig) -> dict[str, Any]:
    values = {field.name: (getattr(part, field.name), field.default) for field in fields(part)}
    return {key: value for key, (value, default) in values.items() if key in FIRST_FIELDS or value != default}


def _fingerprint(base: str, recipe: Recipe, data: TrainingData) -> str:
    """A hash of the recipe and the audio, by which a stored run is found."""
    values = _identifying(recipe) | {"name": base, "network": _identifying(recipe.network)}
    if (architecture := architecture_of(recipe.network)) != architecture_of(RECIPES[base].network):
        values["architecture"] = architecture
    if start := card_named(recipe.start_from):  # an upgrade may put other weights under that name
        values["start_from"] = start["weights_sha256"]
    return json_hash([values, data.summary])


def _identity(recipe: Recipe, data: TrainingData) -> dict[str, object]:
    """What must match for a run to go on from a snapshot. Not the samples, which decoders may round differently."""
    values = replace(recipe, name="", summary="").for_card()
    audio = {role: f"{corpus['files']} files of {corpus['hours']} h" for role, corpus in data.summary.items()}
    return values.pop("network") | values | {"audio": audio}


def _stored_fingerprint(name: str) -> str | None:
    marker = trained_folder() / name / "fingerprint"
    return marker.read_text("utf-8") if marker.exists() else None


def _may_use(name: str, fingerprint: str) -> bool:
    """Whether the name is new, or its folder was left by the very same recipe and audio."""
    stored = _stored_fingerprint(name)
    return stored == fingerprint if stored else not (name in RECIPES or is_taken(name))


def unclaimed_name(wish: str, base: str, recipe: Recipe, data: TrainingData) -> str:
    fingerprint = _fingerprint(base, recipe, data)
    return wish if _may_use(wish, fingerprint) else f"{wish}-{fingerprint[:6]}"


def _claim(name: str, fingerprint: str) -> Path:
    if not _may_use(name, fingerprint):
        raise InputError(f"the name {name} is taken by another system or run; choose another")
    folder = trained_folder() / name
    if not (folder / "fingerprint").exists():
        write_whole(folder / "fingerprint", fingerprint.encode())
    return folder


def starting_point(recipe: Recipe) -> Path | None:
    if not recipe.start_from:
        return None
    folder = checkpoint_named(recipe.start_from)
    if folder is None:
        raise InputError(f"start_from names a trained system, and none is called '{recipe.start_from}'")
    try:
        build_network(recipe.task, recipe.network).take_weights(load_checkpoint(folder).network)
    except RuntimeError as error:
        raise InputError(f"the weights of {recipe.start_from} do not fit this recipe's network") from error
    return folder


def _tell_outcome(recipe: Recipe, progress: Progress) -> None:
    if (first := progress.initial_validation) is None:
        return
    best = next(point["validation"] for point in progress.curve if point["step"] == progress.best_step)
    losses = (number(loss, 3, plain=True) for loss in (first, best))
    log.info("Validation loss: %s at step 0, and %s at step %d, whose weights are kept", *losses, progress.best_step)
    if recipe.start_from and best >= first:
        log.warning("Training did not improve on %s; try a lower learning_rate, or more audio", recipe.start_from)


def train_recipe(
    base: str,
    recipe: Recipe,
    data: TrainingData,
    device: str | None = None,
    report: Callable[[Progress], None] = lambda progress: None,
    ablation: str = "",
    snapshot: Path | None = None,
) -> Path:
    """Train, or continue an interrupted run of the same recipe on the same audio. Returns the checkpoint's folder."""
    processor, start = _device(device), starting_point(recipe)
    check_name(recipe.name)
    if not (trained_folder() / recipe.name / CARD).exists():
        refuse_removed(recipe)
    files = RunFiles(trained_folder() / recipe.name / "resume.pt", snapshot, _identity(recipe, data))
    is_resuming = files.load() is not None  # a wrong snapshot is refused before the name is claimed
    folder = _claim(recipe.name, _fingerprint(base, recipe, data))
    if (folder / CARD).exists():
        log.info("%s is already trained", folder.name)
        return folder
    verb, speech = "Resuming" if is_resuming else "Training", data.sources.speech
    held_apart = f"{len(data.held_apart)} of its {len(speech.recordings)} files held apart for validation"
    log.info("%s %s on %s: %s h of speech, with %s", verb, folder.name, processor, number(speech.hours), held_apart)

    bar: tqdm[Never] | None = None

    def show(progress: Progress) -> None:
        nonlocal bar
        if bar is None:
            bar = tqdm(initial=progress.step - 1, total=recipe.steps, unit="step", mininterval=1)
        validation = f", validation {number(progress.curve[-1]['validation'], 3, plain=True)}" if progress.curve else ""
        bar.set_postfix_str(f"loss {number(progress.loss, 3, plain=True)}{validation}", refresh=False)
        bar.update()
        report(progress)

    def keep_step(network: Network, step: int) -> None:
        """For `earbench track`. An ablation has too many runs for this, and newly drawn weights are no model."""
        if not ablation and (step or start):
            save_checkpoint(
                folder / STEPS / str(step), copy.deepcopy(network).cpu().eval(), {"recipe": recipe.for_card()}
            )

    try:
        with FileLock(folder / "lock", timeout=0):
            first = load_checkpoint(start).network if start else None
            network, progress = fit(recipe, data.sources, files, processor, show, first, keep_step)
            training = {
                "steps": progress.step,
                "best_step": progress.best_step,
                "minutes": round(progress.seconds / 60, 1),
                "hardware": progress.hardware,
                "resumed": progress.resumed,
                "held_apart": data.held_apart,
                "initial_validation": progress.initial_validation,
                "curve": progress.curve,
            }
            details: Card = {"recipe": recipe.for_card(), "data": data.summary, "training": training}
            if start:
                details["started_from"] = read_card(start)
            if ablation:
                details["ablation"] = ablation
            save_checkpoint(folder, network, details)
            files.resume.unlink(missing_ok=True)
    except Timeout:
        raise InputError(f"{folder.name} is being trained by another process") from None
    finally:
        if bar is not None:
            bar.close()
    _tell_outcome(recipe, progress)
    return folder


def train_system(
    base: str,
    audio: Folders | Pairs,
    settings: Mapping[str, object] | None = None,
    device: str | None = None,
    snapshot: Path | None = None,
) -> Path:
    """Train a named recipe with some fields changed. Unless `settings` name the result, it is named after a hash."""
    settings = settings or {}
    recipe = recipe_with(base, settings)
    # A mistake in these two should not have to wait for the decoding.
    _device(device)
    starting_point(recipe)
    data = TrainingData(recipe.task, audio)

    def named(revision: int) -> Recipe:
        recipe = changed_recipe(base, {"revision": revision, **settings})
        return recipe if "name" in settings else replace(recipe, name=f"{base}-{_fingerprint(base, recipe, data)[:6]}")

    # The same command finds the run that it began under an earlier revision of the recipe.
    revisions = [named(revision) for revision in range(REVISION, 0, -1)]
    begun = (each for each in revisions if _stored_fingerprint(each.name) == _fingerprint(base, each, data))
    return train_recipe(base, next(begun, revisions[0]), data, device, snapshot=snapshot)
