"""Systems by name, and running one on a clip. Listing them loads no model."""

import difflib
import logging
import pkgutil
import time
from functools import lru_cache
from importlib.util import find_spec

import numpy as np

from earbench.audio.errors import InputError
from earbench.audio.types import TASKS, Clip, System, SystemInfo, Take, Task
from earbench.models.cards import checkpoint_folders, describe

log = logging.getLogger(__name__)

# By the name of each one's function in earbench.models.baselines.
_BASELINES = {
    "log_mmse": SystemInfo(
        "log-mmse", "enhance", "classical", "Log-MMSE suppressor with noise tracking", latency_ms=32
    ),
    "oracle_irm": SystemInfo("oracle-irm", "enhance", "oracle", "Ideal ratio mask, from the reference", latency_ms=32),
    "oracle_psm": SystemInfo(
        "oracle-psm", "enhance", "oracle", "Phase-sensitive mask, from the reference", latency_ms=32
    ),
    "unprocessed": SystemInfo("unprocessed", "enhance", "classical", "The input as it is", latency_ms=0),
    "linear_aec": SystemInfo("linear-aec", "echo", "classical", "The linear stage of gconv-aec alone", latency_ms=16),
    "nlms": SystemInfo("nlms", "echo", "classical", "Delay estimate and block NLMS filter", latency_ms=16),
    "webrtc_aec3": SystemInfo("webrtc-aec3", "echo", "classical", "WebRTC's AEC3", latency_ms=18),
    "mel_griffin_lim": SystemInfo("griffin-lim", "vocode", "classical", "Mel pseudo-inverse and 32 Griffin-Lim steps"),
}
_BASELINE_FUNCTIONS = {info.name: function for function, info in _BASELINES.items()}


def list_systems(task: Task | None = None) -> list[SystemInfo]:
    """Every system that can run here, by task, with trained models first."""
    found = []
    for folder in checkpoint_folders().values():
        try:
            found.append(describe(folder))
        except InputError as error:
            log.warning("%s", error)
    found += [info for info in _BASELINES.values() if info.name != "webrtc-aec3" or find_spec("pywebrtc_audio")]
    return sorted((info for info in found if task in (None, info.task)), key=lambda info: TASKS.index(info.task))


def find_system(name: str) -> SystemInfo:
    systems = {info.name: info for info in list_systems()}
    if name in systems:
        return systems[name]
    if name == "webrtc-aec3":
        raise InputError("webrtc-aec3 needs one more package: pip install pywebrtc-audio")
    close = difflib.get_close_matches(name.lower(), systems, n=1)
    hint = f"did you mean {close[0]}?" if close else f"there are {', '.join(systems)}"
    raise InputError(f"no system is called '{name}'; {hint}")


@lru_cache(maxsize=32)
def load_system(info: SystemInfo) -> System:
    if info.kind == "trained":
        from earbench.models.checkpoints import load_checkpoint  # torch takes a second to import

        return load_checkpoint(checkpoint_folders()[info.name])
    baseline: System = pkgutil.resolve_name(f"earbench.models.baselines:{_BASELINE_FUNCTIONS[info.name]}")
    return baseline


def check_needs(info: SystemInfo, has_far: bool, has_reference: bool) -> None:
    if info.task == "echo" and not has_far:
        raise InputError(f"{info.name} needs the far-end signal that the loudspeaker played")
    if info.kind == "oracle" and not has_reference:
        raise InputError(f"{info.name} needs a reference")


def run_system(info: SystemInfo, clip: Clip) -> Take:
    check_needs(info, clip.far is not None, clip.reference is not None)
    system = load_system(info)
    began = time.perf_counter()
    audio = system(clip)
    elapsed = time.perf_counter() - began
    if audio.shape != clip.input.shape:
        raise InputError(f"{info.name} returned {audio.size} samples for an input of {clip.input.size}")
    if not np.isfinite(audio).all():
        raise InputError(f"{info.name} returned samples that are NaN or infinite")
    return Take(info.name, info.task, audio, elapsed)
