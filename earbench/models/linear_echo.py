"""The linear stage of echo cancellation: a causal delay estimate and adaptive filters.

Both work on blocks of samples with overlap-save FFTs of twice that size, on a batch of calls at once.
No output sample depends on input from a later block. The constants are for blocks of 256; with shorter
ones they are scaled to cover the same time.
"""

from typing import Literal

import torch
from torch import Tensor

from earbench.models.layers import State, with_history
from earbench.models.spectra import power

BLOCK = 256
BLOCKS = (64, 128, 256)
_LAGS = 64  # blocks searched for the echo: delays of up to a second
SPAN = 12  # blocks that the filter spans unless told otherwise: 192 ms
SPANS = range(4, 65)
_LEAD = 1  # of those, how many come before the estimated delay

_DELAY_BINS = (6, 118)  # 190 to 3,700 Hz, where small loudspeakers are loud and linear
_DELAY_MEMORY = 0.99  # a block, so about 1.6 s
_DELAY_MARGIN = 1.3  # a new lag must beat the current one by this factor

# Two Kalman filters run side by side: one expects a steady echo path and the other a moving one.
# These are the shares of the path's energy that each expects to be new in every block.
_PATH_CHANGE = (2e-4, 3e-2)
_PRIOR = 3.0  # the variance of an unknown tap, which falls by _PRIOR_DECAY with each twelfth of the span
_PRIOR_DECAY = 0.55
_ERROR_MEMORY = 0.7
_CHOICE_MEMORY = 0.85
_NLMS_STEP = 0.7

Adaptation = Literal["kalman", "nlms"]


def _block_spectra(owner: object, signal: Tensor, block: int, state: State) -> Tensor:
    """[batch, samples] to the complex [batch, blocks, bins] spectra of each block with the one before."""
    return torch.fft.rfft(with_history(owner, signal[:, None], block, state)[:, 0].unfold(1, 2 * block, block))


def _late_half_spectrum(block: Tensor) -> Tensor:
    return torch.fft.rfft(torch.nn.functional.pad(block, (block.shape[-1], 0)))


def _whitened(spectra: Tensor, pace: int) -> Tensor:
    """The delay bins under a Hann window, at about unit magnitude unless nearly silent."""
    start, stop = (-(-edge // pace) for edge in _DELAY_BINS)
    below, here, above = (spectra[..., start + shift : stop + shift : 2] for shift in (-1, 0, 1))
    windowed = 2 * here - below - above
    return windowed * (power(windowed) + 1e-4 / pace).rsqrt()


def estimate_lags(mic: Tensor, far: Tensor, pace: int, state: State) -> Tensor:
    """The echo's delay in blocks, [batch, blocks], from the coherence so far at each lag.

    `mic` is [batch, blocks, bins] and `far` has more blocks in front. `pace` is the number of blocks in 256 samples.
    """
    mic, far = _whitened(mic, pace).conj().resolve_conj(), _whitened(far, pace)
    batch, blocks, bins = mic.shape
    searched, memory = _LAGS * pace, _DELAY_MEMORY ** (1 / pace)
    cross = state.get("cross", mic.new_zeros(batch, searched, bins))
    lag = state.get("lag", torch.zeros(batch, 1, dtype=torch.long, device=mic.device))
    lags = []
    for block in range(blocks):
        now = far.shape[1] - blocks + block + 1
        cross = torch.addcmul(cross * memory, far[:, now - searched : now], mic[:, block, None])
        coherence = torch.view_as_real(cross).flatten(2).square().sum(2).flip(1)
        highest, candidate = coherence.max(1, keepdim=True)
        clear = highest > torch.maximum(_DELAY_MARGIN * coherence.gather(1, lag), 2 * coherence.mean(1, keepdim=True))
        lag = torch.where(clear, candidate, lag)
        lags.append(lag)
    state["cross"], state["lag"] = cross, lag
    return torch.cat(lags, dim=1)


def _moved(partitions: Tensor, blocks: Tensor, fill: Tensor | float) -> Tensor:
    """Follow a filter window that starts `blocks` later, keeping the taps that both windows cover."""
    count = partitions.shape[2]
    source = (torch.arange(count, device=blocks.device) + blocks[:, None])[:, None, :, None]
    kept = partitions.gather(2, source.clamp(0, count - 1).expand(partitions.shape))
    return torch.where((source >= 0) & (source < count), kept, fill)


def cancel_linear_echo(
    mic: Tensor, far: Tensor, state: State, adaptation: Adaptation = "kalman", block: int = BLOCK, span: int = SPAN
) -> Tensor:
    """[batch, samples] in whole blocks to [batch, 4, samples].

    The four are the error (what is left of the microphone), the microphone, the echo estimate and
    the far end delayed to meet its echo.
    """
    batch, device = len(mic), mic.device
    pace, bins = BLOCK // block, block + 1
    partitions, lead, history = span * pace, _LEAD * pace, (_LAGS + span) * pace
    far_spectra = with_history("far spectra", _block_spectra("far", far, block, state)[:, None], history, state)[:, 0]
    lags = estimate_lags(_block_spectra("mic", mic, block, state), far_spectra, pace, state)
    starts = (lags - lead).clamp(min=0)
    far_power = power(far_spectra)

    filters = len(_PATH_CHANGE) if adaptation == "kalman" else 1
    taps = torch.arange(partitions, device=device)
    prior = (_PRIOR / pace * _PRIOR_DECAY ** ((taps - lead - pace).clamp(min=0) / (partitions / 12)))[:, None]
    change = torch.tensor(_PATH_CHANGE, device=device)[:, None, None] / pace
    weights = state.get("weights", far_spectra.new_zeros(batch, filters, partitions, bins))
    variance = state.get("variance", mic.new_zeros(weights.shape))
    variance = torch.where(variance == 0, prior, variance)  # so that every state can start at zero
    error_power = state.get("error power", mic.new_zeros(batch, filters, bins))
    misfit = state.get("misfit", mic.new_zeros(batch, filters + 1, bins))
    start = state.get("start", torch.zeros_like(starts[:, 0]))
    rows = torch.arange(batch, device=device)[:, None]
    # Skipping the blocks in which no filter moves only saves time; an exported graph cannot skip.
    moves = (
        None if torch.onnx.is_in_onnx_export() else (starts.diff(dim=1, prepend=start[:, None]) != 0).any(0).tolist()
    )

    errors = []
    for now, heard in enumerate(mic.unflatten(1, (-1, block)).unbind(1)):
        if moves is None or moves[now]:
            shift, start = starts[:, now] - start, starts[:, now]
            weights = _moved(weights, shift, 0.0)
            variance = torch.where(
                shift[:, None, None, None] != 0, torch.maximum(_moved(variance, shift, 0.0), prior), variance
            )
        window = history + now - start[:, None] - taps
        played, played_power = far_spectra[rows, window][:, None], far_power[rows, window][:, None]
        echo = torch.fft.irfft((weights * played).sum(2))[..., block:]
        # The last candidate is no filter at all, so a filter that has gone astray does no harm.
        candidates = _late_half_spectrum(heard[:, None] - torch.nn.functional.pad(echo, (0, 0, 0, 1)))
        candidate_power = power(candidates)

        error_power = torch.lerp(candidate_power[:, :-1], error_power, _ERROR_MEMORY ** (1 / pace))
        if adaptation == "kalman":
            expected = variance * played_power
            scale = 1 / (expected.sum(2) + 2 * error_power + 1e-7)[:, :, None]
            step = variance * scale
            variance = torch.lerp(variance * (1 - 0.5 * expected * scale), power(weights) + 1e-3 * prior, change)
        else:
            # The error's power in the denominator keeps near-end speech from wrecking the filter.
            step = _NLMS_STEP / (played_power.sum(2) + partitions * error_power + 1e-4)[:, :, None]
        weights = torch.addcmul(weights, played.conj() * step, candidates[:, :-1, None])
        # Keep each partition a filter of one block, as overlap-save needs.
        weights = torch.fft.rfft(torch.fft.irfft(weights)[..., :block], 2 * block)

        if adaptation == "kalman":
            misfit = torch.lerp(candidate_power, misfit, _CHOICE_MEMORY ** (1 / pace))
            smooth = torch.nn.functional.avg_pool1d((misfit + 1e-12).log(), 9, 1, 4, count_include_pad=False)
            errors.append((candidates * (-4 * smooth).softmax(1)).sum(1))
        else:
            errors.append(candidates[:, 0])

    state.update(
        {"weights": weights, "variance": variance, "error power": error_power, "misfit": misfit, "start": start}
    )
    error = torch.fft.irfft(torch.stack(errors, dim=1))[..., block:].flatten(1)
    met = far_spectra[rows, history + torch.arange(lags.shape[1], device=device) - lags]
    return torch.stack([error, mic, mic - error, torch.fft.irfft(met)[..., block:].flatten(1)], dim=1)
