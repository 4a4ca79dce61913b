"""From folders of audio to a checkpoint among the systems."""

import hashlib
import json
import logging
import platform
import re
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Never

import numpy as np
import torch
from filelock import FileLock, Timeout
from tqdm import tqdm

from earbench.audio.errors import InputError
from earbench.audio.files import read_signal
from earbench.audio.home import home, write_whole
from earbench.audio.level import is_silent
from earbench.evalsets.folders import audio_files
from earbench.lab.systems import check_name, is_taken
from earbench.models.cards import CARD, trained_folder
from earbench.models.checkpoints import save_checkpoint
from earbench.training.corpus import Corpus, Sources
from earbench.training.loop import Progress, fit
from earbench.training.recipes import RECIPES
from earbench.training.settings import recipe_with

log = logging.getLogger(__name__)

_MAX_FILE_SECONDS = 10 * 3600


def _hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _decode_into(samples_file: Path, folder: Path, paths: list[Path]) -> dict[str, int]:
    """Write the recordings end to end as float16, and return each one's length."""
    lengths = {}
    with samples_file.open("wb") as output:
        for path in tqdm(paths, desc=f"Decoding {folder.name}", unit="file", leave=False, mininterval=1):
            try:
                signal = read_signal(path, _MAX_FILE_SECONDS)
                if is_silent(signal):
                    raise InputError(f"{path} is silent")
            except InputError as error:
                log.warning("skipped: %s", error)
                continue
            output.write((signal / max(np.abs(signal).max(), 1)).astype(np.float16).tobytes())
            lengths[path.relative_to(folder).as_posix()] = len(signal)
    if not lengths:
        raise InputError(f"{folder} holds no usable audio")
    return lengths


def load_corpus(folder: Path) -> Corpus:
    """Decoded once and memory-mapped from then on, so that a corpus may be larger than memory."""
    paths = audio_files(folder)
    stamps = _hash(
        [(path.relative_to(folder).as_posix(), path.stat().st_size, path.stat().st_mtime_ns) for path in paths]
    )
    cache = home() / "decoded" / _hash(str(folder.resolve()))[:16]
    cache.mkdir(parents=True, exist_ok=True)
    index, samples_file = cache / f"{stamps[:16]}.json", cache / f"{stamps[:16]}.f16"
    with FileLock(cache.with_suffix(".lock")):
        if not index.exists():
            for outdated in cache.iterdir():
                outdated.unlink()
            write_whole(index, json.dumps(_decode_into(samples_file, folder, paths)).encode())
        lengths = json.loads(index.read_text())
        samples = np.asarray(np.memmap(samples_file, np.float16, "r"))
    return Corpus(dict(zip(lengths, np.split(samples, np.cumsum(list(lengths.values()))[:-1]), strict=True)))


def _summary(corpus: Corpus) -> dict[str, object]:
    """What a card says of some audio. The hash covers names, lengths and a sample of each recording."""
    marks = [(name, len(array), array[:: len(array) // 16 + 1].tolist()) for name, array in corpus.recordings.items()]
    return {"files": len(corpus.recordings), "hours": round(corpus.hours, 3), "sha256": _hash(marks)}


def _device(name: str | None) -> torch.device:
    name = name or ("cuda" if torch.cuda.is_available() else "cpu")
    if not re.fullmatch(r"cpu|cuda(:\d+)?", name):
        raise InputError(f"the device must be cpu, cuda or cuda:N, not '{name}'")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(f"PyTorch {torch.__version__} finds no {name} device here; use --device cpu")
    return device


def _hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    processor = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
    return f"{processor}, {torch.get_num_threads()} thread(s)"


def _claim(name: str, fingerprint: str) -> Path:
    """The folder for this run: new, or left by the very same recipe and audio."""
    check_name(name)
    folder = trained_folder() / name
    marker = folder / "fingerprint"
    taken = name in RECIPES or is_taken(name)
    if marker.read_text() != fingerprint if marker.exists() else taken:
        raise InputError(f"the name {name} is taken by another system or run; choose another")
    folder.mkdir(parents=True, exist_ok=True)
    if not marker.exists():
        marker.write_text(fingerprint)
    return folder


def train_system(
    recipe_name: str,
    speech: Path,
    noise: Path | None = None,
    rir: Path | None = None,
    settings: Mapping[str, object] | None = None,
    device: str | None = None,
) -> Path:
    """Train, or continue an interrupted run of the same recipe on the same audio. Returns the checkpoint's folder."""
    settings = settings or {}
    recipe, processor = recipe_with(recipe_name, settings), _device(device)
    folders = {"speech": speech} if recipe.task == "vocode" else {"speech": speech, "noise": noise, "rooms": rir}
    corpora = {role: load_corpus(folder) for role, folder in folders.items() if folder}
    for role in folders.keys() - corpora.keys():
        log.warning("no %s given, so only synthetic %s will be used", role, role)
    sources = Sources(**corpora)
    held_apart = sorted(sources.split()[1].speech.recordings)
    data = {role: _summary(corpus) for role, corpus in corpora.items()}

    fingerprint = _hash([asdict(replace(recipe, name=recipe_name)), data])
    folder = _claim(recipe.name if "name" in settings else f"{recipe_name}-{fingerprint[:6]}", fingerprint)
    if (folder / CARD).exists():
        log.info("%s is already trained", folder.name)
        return folder
    resume_file = folder / "resume.pt"
    log.info(
        "%s %s on %s: %.2f h of speech, with %d of its %d files held apart for validation",
        *("Resuming" if resume_file.exists() else "Training", folder.name, processor),
        *(sources.speech.hours, len(held_apart), len(sources.speech.recordings)),
    )

    bar: tqdm[Never] | None = None

    def show(progress: Progress) -> None:
        nonlocal bar
        if bar is None:
            bar = tqdm(initial=progress.step - 1, total=recipe.steps, unit="step", mininterval=1)
        validation = f", validation {progress.curve[-1]['validation']:.3f}" if progress.curve else ""
        bar.set_postfix_str(f"loss {progress.loss:.3f}{validation}", refresh=False)
        bar.update()

    try:
        with FileLock(folder / "lock", timeout=0):
            network, progress = fit(recipe, sources, resume_file, processor, show)
            training = {
                "steps": progress.step,
                "best_step": progress.best_step,
                "minutes": round(progress.seconds / 60, 1),
                "hardware": _hardware(processor),
                "held_apart": held_apart,
                "curve": progress.curve,
            }
            save_checkpoint(folder, network, {"recipe": asdict(recipe), "data": data, "training": training})
            resume_file.unlink()
    except Timeout:
        raise InputError(f"{folder.name} is being trained by another process") from None
    finally:
        if bar is not None:
            bar.close()
    return folder
