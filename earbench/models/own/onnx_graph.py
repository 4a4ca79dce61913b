"""A user's ONNX file, which takes a whole clip or streams it frame by frame.

In a streaming file, input 0 and output 0 carry the signal. The others are states that pair by
position and start at zero.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from earbench.audio.errors import InputError
from earbench.audio.files import Recording
from earbench.audio.types import SAMPLE_RATE, Clip
from earbench.models.own.python_code import mono_recording
from earbench.models.own.source import Source, Window, feed
from earbench.models.streaming import BlockModel, Stream

Array = NDArray[np.float32]

# These files do not record their window, so each is known by the name of one of its inputs.
_WINDOWS: dict[str, Window] = {
    "tra_cache": "root-hann",  # GTCRN
    "tfa_cache": "hann",  # UL-UNAS
    "spec_in": "hann",  # FastEnhancer
}
_STATE_TYPES = {"tensor(float)": np.float32, "tensor(int64)": np.int64, "tensor(int32)": np.int32}


def _fixed(shape: list[Any]) -> list[int]:
    """An axis that the file leaves open is taken for a batch or a frame count, and so is 1."""
    return [size if isinstance(size, int) else 1 for size in shape]


class OnnxModel:
    def __init__(self, source: Source) -> None:
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        self._session = onnxruntime.InferenceSession(source.target, options, providers=["CPUExecutionProvider"])
        self._inputs = self._session.get_inputs()
        self.facts: dict[str, str] = self._session.get_modelmeta().custom_metadata_map
        self.rate = source.sample_rate or int(self.facts.get("sample_rate", SAMPLE_RATE))

        shape = self._inputs[0].shape
        self._frame_shape = _fixed(shape)
        self._takes_spectra = len(shape) > 2 and shape[-1] == 2
        self._signals = 2 if "delay_samples" in self.facts and self.facts.get("task") == "echo" else 1
        self._streams = self._takes_spectra or isinstance(shape[-1], int)
        outputs = len(self._session.get_outputs())
        if self._streams and not len(self._inputs) == outputs:
            raise InputError(
                f"a streaming file needs an output for each of its {len(self._inputs)} inputs, and has {outputs}"
            )
        if not self._streams and (len(self._inputs) > 2 or np.prod(self._frame_shape) > 1):
            found = ", ".join(f"{entry.name} {entry.shape}" for entry in self._inputs)
            raise InputError(f"its inputs ({found}) are neither a whole waveform nor one frame with states")
        self._window = source.window or next((_WINDOWS[i.name] for i in self._inputs if i.name in _WINDOWS), None)
        if self._takes_spectra and not self._window:
            raise InputError(
                "it does not record its STFT window: use `earbench systems add` with --window hann or root-hann"
            )

    def _stepper(self) -> Callable[[Array], Array]:
        """A function from one frame to one frame, which carries the states along."""
        names, outputs = ([entry.name for entry in side] for side in (self._inputs, self._session.get_outputs()))
        states = [np.zeros(_fixed(entry.shape), _STATE_TYPES[entry.type]) for entry in self._inputs[1:]]

        def step(frame: Array) -> Array:
            values = [frame.reshape(self._frame_shape), *states]
            output, *states[:] = self._session.run(outputs, dict(zip(names, values, strict=True)))
            return output.ravel()

        return step

    def _by_spectra(self, signal: Array) -> Array:
        hop = max(self._frame_shape) - 1
        window = np.hanning(2 * hop + 1)[:-1].astype(np.float32) ** (0.5 if self._window == "root-hann" else 1)
        synthesis = window / (window**2 + np.roll(window, hop) ** 2)
        padded = np.pad(signal, (hop, hop + -len(signal) % hop))
        output, step = np.zeros_like(padded), self._stepper()
        for start in range(0, len(padded) - hop, hop):
            spectrum = np.fft.rfft(padded[start : start + 2 * hop] * window)
            output[start : start + 2 * hop] += (
                np.fft.irfft(step(spectrum.view(np.float32)).view(np.complex64)) * synthesis
            )
        return output[hop : hop + len(signal)]

    def start(self) -> BlockModel:
        """A new run of a file that takes blocks of a waveform."""
        if self._takes_spectra or not self._streams:
            raise InputError("only an ONNX file that takes blocks of a waveform can be streamed")
        block = self._frame_shape[-1]
        unstated = block if self._inputs[0].name == "wav_in" else 0  # FastEnhancer's; any other is measured later
        return BlockModel(self._stepper(), self._signals, block, int(self.facts.get("delay_samples", unstated)))

    def _by_blocks(self, heard: Array, far: Array | None) -> Array:
        if self._signals == 2 and far is None:
            raise InputError("it needs the far-end signal that the loudspeaker played")
        stream = Stream(self.start())
        return np.concatenate([stream(heard, far if self._signals == 2 else None), stream.flush()])[stream.latency :]

    def __call__(self, clip: Clip) -> Recording:
        heard, far = feed(clip, self.rate)
        if self._streams:
            return mono_recording(
                self._by_spectra(heard) if self._takes_spectra else self._by_blocks(heard, far), self.rate
            )
        if len(self._inputs) == 2 and far is None:
            raise InputError(
                f"its second input, {self._inputs[1].name}, is taken for a far end, and this clip has none"
            )
        values = {
            entry.name: signal.reshape(*_fixed(entry.shape)[:-1], -1)
            for entry, signal in zip(self._inputs, (heard, far), strict=False)
            if signal is not None
        }
        return mono_recording(self._session.run(None, values)[0], self.rate)
