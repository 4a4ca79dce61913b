"""Clips from users' files, and who talks when in them."""

import itertools
import re
from pathlib import Path

import numpy as np

from earbench.audio.errors import InputError
from earbench.audio.files import MAX_SECONDS, read_converted
from earbench.audio.level import FRAME, activity, is_silent
from earbench.audio.types import SAMPLE_RATE, TALKS, Clip, Signal, Span, Talk, fit_length

Source = Path | Signal

# How Microsoft's AEC Challenge names its recordings.
_TALK_IN_NAME: dict[str, Talk] = {"farendsingletalk": "far", "nearendsingletalk": "near", "doubletalk": "both"}
_TALK_BY_CODE: tuple[Talk | None, ...] = (None, "far", "near", "both")


def talk_spans(near: Signal, far: Signal, echo_delay: int = 0) -> tuple[Span, ...]:
    """Who talks when, from the clean near-end speech and the far end. Pauses get no span."""
    far = fit_length(np.pad(far, (echo_delay, 0)), len(near))
    spans, start = [], 0
    for code, run in itertools.groupby(activity(far) + 2 * activity(near).astype(int)):
        stop = start + FRAME * len(list(run))
        if talk := _TALK_BY_CODE[code]:
            spans.append(Span(talk, start, stop))
        start = stop
    return tuple(spans)


def talk_named(name: str) -> Talk | None:
    letters = re.sub("[^a-z]", "", name.lower())
    return next((talk for word, talk in _TALK_IN_NAME.items() if word in letters), None)


def load_clip(
    input: Source,
    reference: Source | None = None,
    far: Source | None = None,
    talk: Talk | None = None,
    max_seconds: float = MAX_SECONDS,
) -> Clip:
    """Read a clip's files. `talk` says who talks throughout an echo clip, if no reference shows it."""
    if talk not in (None, *TALKS):
        raise InputError(f"who talks must be one of {', '.join(TALKS)}, not '{talk}'")
    name = input.stem if isinstance(input, Path) else "clip"
    notes: list[str] = []

    def read(path: Source) -> Signal:
        if not isinstance(path, Path):
            return path
        signal, conversion = read_converted(path, max_seconds)
        notes.extend([conversion] if conversion else [])
        notes.extend([f"{path.name} is silent."] if is_silent(signal) else [])
        return signal

    heard = read(input)
    wanted = None if reference is None else read(reference)
    played = None if far is None else read(far)
    spans: tuple[Span, ...] = ()
    if played is not None:
        if abs(excess := (len(played) - len(heard)) / SAMPLE_RATE) > 0.5:
            change = (
                f"{excess:.1f} s longer than the microphone, and was cut"
                if excess > 0
                else f"{-excess:.1f} s shorter than the microphone, and was padded with silence"
            )
            notes.append(f"The far end is {change}.")
        played = fit_length(played, len(heard))
        if wanted is not None and not talk:
            spans = talk_spans(fit_length(wanted, len(heard)), played)
        elif talk := talk or talk_named(name):
            spans = (Span(talk, 0, len(heard)),)
    file, far_file = (source if isinstance(source, Path) else None for source in (input, far))
    return Clip(name, heard, wanted, played, spans, notes=tuple(notes), file=file, far_file=far_file)
