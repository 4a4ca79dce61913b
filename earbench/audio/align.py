"""How late one signal runs behind another."""

import numpy as np
from numpy.typing import NDArray
from scipy.fft import irfft, next_fast_len, rfft

from earbench.audio.level import FRAME, activity
from earbench.audio.spectrum import mel_power
from earbench.audio.types import SAMPLE_RATE, Signal, fit_length

MAX_DELAY = SAMPLE_RATE  # samples, either way
_EXCERPT = 30 * SAMPLE_RATE
_PEAK_WIDTH = 24  # samples on each side that belong to a waveform peak
_PEAK_MARGIN = 1.8  # by which it must stand above all others
_ENVELOPE_HOP = 32
_ENVELOPE_MATCH = 0.5  # unrelated speech reaches about 0.3, and vocoded speech 0.9


def _correlation(
    reference: NDArray[np.float32], other: NDArray[np.float32], lags: int, whiten: bool
) -> NDArray[np.float32]:
    """At lags from -lags to +lags along axis 0, summed over any further axis."""
    size = next_fast_len(max(len(reference), lags + 1) + lags, real=True)
    cross = (rfft(other, size, axis=0) * rfft(reference, size, axis=0).conj()).reshape(size // 2 + 1, -1).sum(axis=1)
    if whiten:
        cross /= np.abs(cross) ** 0.8 + 1e-20
    circular: NDArray[np.float32] = irfft(cross, size)
    return np.roll(circular, lags)[: 2 * lags + 1]


def _envelopes(signal: Signal) -> NDArray[np.float32]:
    """[frames, bands] of unit norm, without what a fixed filter or the overall loudness explains."""
    bands = mel_power(signal, 512, _ENVELOPE_HOP, 40) ** 0.15
    bands -= bands.mean(axis=0)
    bands -= 0.7 * bands.mean(axis=1, keepdims=True)
    return bands / np.float32(np.linalg.norm(bands) + 1e-20)


def estimate_delay(reference: Signal, other: Signal) -> int | None:
    """In samples, positive if `other` is late; None if the two do not look like one recording.

    The waveforms give the delay to the sample. A vocoder keeps no waveform, so failing that the
    spectral envelopes give it to 2 ms.
    """
    start = 0
    if len(reference) > _EXCERPT:
        speech = np.convolve(activity(reference), np.ones(_EXCERPT // FRAME), "valid")
        start = int(speech.argmax()) * FRAME
    reference = reference[start : start + _EXCERPT]
    length = len(reference) + MAX_DELAY
    reference, other = fit_length(reference, length), fit_length(other[start:], length)

    match = np.abs(_correlation(reference, other, MAX_DELAY, whiten=True))
    peak = int(match.argmax())
    rivals = np.delete(match, slice(max(peak - _PEAK_WIDTH, 0), peak + _PEAK_WIDTH + 1))
    if match[peak] > _PEAK_MARGIN * rivals.max():
        return peak - MAX_DELAY

    lags = MAX_DELAY // _ENVELOPE_HOP
    frames = length // _ENVELOPE_HOP + 1
    # Taken without the padding, whose shared silence would pass for likeness.
    first, second = (_envelopes(np.trim_zeros(signal, "b")) for signal in (reference, other))
    first, second = (np.pad(bands, ((0, frames - len(bands)), (0, 0))) for bands in (first, second))
    match = _correlation(first, second, lags, whiten=False)
    return (int(match.argmax()) - lags) * _ENVELOPE_HOP if match.max() >= _ENVELOPE_MATCH else None


def advanced(signal: Signal, delay: int) -> Signal:
    """Undo a delay: drop that many samples from the start, or add silence there if it is negative."""
    return signal[delay:] if delay >= 0 else np.pad(signal, (-delay, 0))


def aligned_to(anchor: Signal, other: Signal) -> Signal | None:
    """`other` on the anchor's time axis and of its length; None if the two do not look like one recording."""
    delay = estimate_delay(anchor, other)
    return None if delay is None else fit_length(advanced(other, delay), len(anchor))
