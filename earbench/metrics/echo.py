"""Echo return loss enhancement, and AECMOS (Purin et al., 2022)."""

from functools import cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter1d

from earbench.audio.level import FRAME, decibels, is_silent, level_db
from earbench.audio.types import SAMPLE_RATE, Span, Talk
from earbench.metrics.base import Call, Column, Metric, Result, Subject, Unscorable, joined
from earbench.metrics.predictors import mel_features, model_bytes, session

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

_CEILING_DB = 100.0
_MIN_SECONDS = 0.5
_CURVE_FRAMES = 20  # 0.4 s
_AECMOS_SAMPLES = 20 * SAMPLE_RATE  # the most that the network was made for
_AECMOS_MIN_SECONDS = 1.0
_MARKER_FRAMES = 20


def _far_alone(call: Call) -> NDArray[np.bool_]:
    alone = np.zeros(len(call.mic), dtype=bool)
    for span in call.spans:
        alone[span.start : span.stop] = span.talk == "far"
    return alone


def _erle(subject: Subject) -> Result:
    call = subject.call()
    if not call.spans:
        raise Unscorable("needs to know when the far end talks alone: give a reference, or say who talks")
    alone = _far_alone(call)
    if alone.sum() < _MIN_SECONDS * SAMPLE_RATE or is_silent(call.far):
        raise Unscorable(f"the far end does not talk alone for {_MIN_SECONDS:g} s")
    if is_silent(call.mic[alone]):
        raise Unscorable("no echo in the microphone")
    erle = level_db(call.mic[alone]) - level_db(call.output[alone])
    return Result({"erle": min(erle, _CEILING_DB)}, f"capped at {_CEILING_DB:g} dB" if erle > _CEILING_DB else None)


def erle_over_time(call: Call) -> NDArray[np.float64]:
    """ERLE in dB over 0.4 s around each 20 ms frame, and NaN wherever the far end is not alone."""
    frames = len(call.mic) // FRAME
    alone = _far_alone(call)[: frames * FRAME].reshape(frames, FRAME).all(axis=1)
    powers = (
        np.square(signal[: frames * FRAME]).reshape(frames, FRAME).mean(axis=1) for signal in (call.mic, call.output)
    )
    before, after = (
        decibels(uniform_filter1d(power * alone, _CURVE_FRAMES, output=float).clip(min=0)) for power in powers
    )
    return np.where(alone, (before - after).clip(max=_CEILING_DB), np.nan)


@cache
def _aecmos_network(knows_talk: bool) -> "InferenceSession":
    return session(model_bytes(f"aecmos_models/Run_{1663915512 if knows_talk else 1663829550}_Stage_0.onnx"))


def _talk(spans: tuple[Span, ...], piece: slice) -> Talk | None:
    talks = {span.talk for span in spans if span.start < piece.stop and span.stop > piece.start}
    return "both" if len(talks) > 1 else next(iter(talks), None)


def _aecmos_piece(call: Call, piece: slice, talk: Talk | None) -> NDArray[np.float32]:
    """Echo and degradation scores."""
    features = np.stack([mel_features(signal[piece], 513, 256, 160) for signal in (call.far, call.mic, call.output)])
    if talk:
        # The network reads who talks from frames appended to each signal.
        marker = np.zeros((3, 2 * _MARKER_FRAMES, features.shape[2]), np.float32)
        marker[:, :_MARKER_FRAMES] = np.array([talk != "near", talk != "far", True])[:, None, None]
        features = np.concatenate([features, marker], axis=1)
    network = _aecmos_network(talk is not None)
    inputs = {network.get_inputs()[0].name: features[None], "h0": np.zeros((4, 1, 64), np.float32)}
    return np.ravel(network.run(None, inputs)[0])


def _aecmos(subject: Subject) -> Result:
    call = subject.call()
    if len(call.mic) < _AECMOS_MIN_SECONDS * SAMPLE_RATE:
        raise Unscorable(f"too short: needs at least {_AECMOS_MIN_SECONDS:g} s")
    if is_silent(call.mic):
        raise Unscorable("the microphone is silent")
    # Silence is the ideal output while only the far end talks. Otherwise the network, which ignores
    # level, must not be asked about it.
    if _talk(call.spans, slice(0, len(call.mic))) != "far":
        subject.audible_output()
    count = -(-len(call.mic) // _AECMOS_SAMPLES)
    echo, degradation = [], []
    for number in range(count):
        piece = slice(number * len(call.mic) // count, (number + 1) * len(call.mic) // count)
        talk = _talk(call.spans, piece)
        if talk or not call.spans:
            scores = _aecmos_piece(call, piece, talk)
            echo += [scores[0]] if talk != "near" else []
            degradation += [scores[1]] if talk != "far" else []
    columns = {
        "aecmos_echo": (echo, "the far end never talks"),
        "aecmos_deg": (degradation, "the near end never talks"),
    }
    return Result(
        {key: float(np.mean(scores)) for key, (scores, _) in columns.items() if scores},
        joined(
            f"mean of {count} equal pieces of at most 20 s" if count > 1 else None,
            None if call.spans else "by the model that is not told who talks",
        ),
        {key: reason for key, (scores, reason) in columns.items() if not scores},
    )


ERLE = Metric("erle", (Column("erle", "ERLE", "dB", 0.0, digits=1),), ("echo",), "far", _erle)
AECMOS = Metric(
    "aecmos",
    (
        Column("aecmos_echo", "AECMOS echo", "predicted MOS", 1.0),
        Column("aecmos_deg", "AECMOS degradation", "predicted MOS", 1.0),
    ),
    ("echo",),
    "far",
    _aecmos,
)
