"""DNSMOS P.835 and P.808 (Reddy et al.): predicted opinion scores that need no reference.

The networks read windows of 9.01 s, one every second. Clips under 17 s get the windows that
`speechmos` takes, and so its numbers. It skips parts of longer clips, which here are covered whole.
"""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from earbench.audio.types import SAMPLE_RATE, Signal
from earbench.metrics.base import Column, Metric, Result, Subject, Unscorable
from earbench.metrics.predictors import mel_features, model_bytes, session

Array = NDArray[np.float32]

_WINDOW = 144_160  # samples
_FRAMES, _FRAMES_A_SECOND = 900, 100
_REACH = 4  # frames on each side that reach an output of the four large 3 × 3 convolutions
_CHUNK = 200  # frames that go through them at once, which keeps their activations small
_GROUP = 60  # windows whose shared activations are held at once
_MIN_SECONDS = 0.5

# Tensors at which the P.835 graph is cut into spectrum, large convolutions, and the rest.
_CUTS = ("input_1", "adjusted_input6", "mos_estimator_logpow/conv2d_3/Relu:0_pooling0", "Identity:0")
# The published mapping from the network's outputs to opinion scores, highest power first.
_CALIBRATION = {
    "dnsmos_sig": (-0.08397278, 1.22083953, 0.0052439),
    "dnsmos_bak": (-0.13166888, 1.60915514, -0.39604546),
    "dnsmos_ovrl": (-0.06766283, 1.11546468, 0.04602535),
}


def _function(model: bytes) -> Callable[[Array], Array]:
    runner = session(model)
    name = runner.get_inputs()[0].name
    return lambda x: runner.run(None, {name: x})[0]


@cache
def _p835_stages() -> list[Callable[[Array], Array]]:
    import onnx

    whole = onnx.shape_inference.infer_shapes(onnx.load_from_string(model_bytes("dnsmos_models/sig_bak_ovr.onnx")))
    stages = []
    for first, last in pairwise(_CUTS):
        stage = onnx.utils.Extractor(whole).extract_model([first], [last])
        del stage.graph.value_info[:]
        for end in (*stage.graph.input, *stage.graph.output):
            end.type.tensor_type.ClearField("shape")  # so that any number of frames will do
        stages.append(_function(stage.SerializeToString()))
    return stages


@cache
def _p808() -> Callable[[Array], Array]:
    return _function(model_bytes("dnsmos_models/model_v8.onnx"))


def _p835(signal: Signal, starts: range) -> Iterator[Array]:
    """Raw scores for windows one second apart.

    The large convolutions are nearly all of the cost, and overlapping windows share their output.
    They run once over the signal, and again only at each window's edges, where it is padded.
    """
    spectrum_of, convolve, finish = _p835_stages()
    spectra = [spectrum_of(signal[None, start : start + _WINDOW]) for start in starts]
    spectrum = np.concatenate([part[:, :, :_FRAMES_A_SECOND] for part in spectra[:-1]] + spectra[-1:], axis=2)
    rows = _REACH // 2  # the convolutions end by pooling frames in twos
    chunks = []
    for frame in range(0, spectrum.shape[2], _CHUNK):
        margin = min(frame, _REACH)
        chunk = convolve(spectrum[:, :, frame - margin : frame + _CHUNK + _REACH])
        chunks.append(chunk[:, :, margin // 2 :][:, :, : _CHUNK // 2])
    shared = np.concatenate(chunks, axis=2)
    for number, own in enumerate(spectra):
        window = shared[:, :, number * _FRAMES_A_SECOND // 2 :][:, :, : _FRAMES // 2].copy()
        window[:, :, :rows] = convolve(own[:, :, : 2 * _REACH])[:, :, :rows]
        window[:, :, -rows:] = convolve(own[:, :, -2 * _REACH :])[:, :, -rows:]
        yield finish(window)[0]


def _windows(signal: Signal) -> tuple[Signal, list[range]]:
    """The signal, repeated if it is short, and runs of window starts."""
    if len(signal) >= 17 * SAMPLE_RATE:
        last = len(signal) - _WINDOW
        starts = range(0, last + 1, SAMPLE_RATE)
        tail = [range(last, last + 1)] if last % SAMPLE_RATE else []
        return signal, [starts[first : first + _GROUP] for first in range(0, len(starts), _GROUP)] + tail
    while len(signal) < _WINDOW:
        signal = np.tile(signal, 2)
    count = min(max(len(signal) // SAMPLE_RATE - 9, 1), 7)
    return signal, [range(0, count * SAMPLE_RATE, SAMPLE_RATE)]


def _measure(subject: Subject) -> Result:
    if len(subject.output) < _MIN_SECONDS * SAMPLE_RATE:
        raise Unscorable(f"too short: needs at least {_MIN_SECONDS:g} s")
    signal = subject.audible_output()
    peak = float(np.abs(signal).max())
    signal, runs = _windows(signal / np.float32(max(peak, 1)))
    raw = np.array([scores for starts in runs for scores in _p835(signal, starts)], dtype=float)
    values = {key: float(np.polyval(curve, raw[:, n]).mean()) for n, (key, curve) in enumerate(_CALIBRATION.items())}
    features = (
        mel_features(signal[start : start + _WINDOW - 160], 321, 160, 120) for starts in runs for start in starts
    )
    values["dnsmos_p808"] = float(np.mean([_p808()(window[None]) for window in features]))
    return Result(values, "turned down to full scale first" if peak > 1 else None)


DNSMOS = Metric(
    "dnsmos",
    (
        Column("dnsmos_sig", "DNSMOS speech", "predicted MOS", 1.0),
        Column("dnsmos_bak", "DNSMOS noise", "predicted MOS", 1.0),
        Column("dnsmos_ovrl", "DNSMOS overall", "predicted MOS", 1.0),
        Column("dnsmos_p808", "DNSMOS P.808", "predicted MOS", 1.0),
    ),
    ("enhance", "vocode"),
    None,
    _measure,
)
