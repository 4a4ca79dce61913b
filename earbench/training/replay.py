"""Replaying a training step on a GPU, which does it in less time than Python takes to ask for it."""

from collections.abc import Callable

import torch
from torch import Tensor

from earbench.training.objectives import Batch

_WARM_UP_CALLS = 3  # in which cuDNN, cuFFT and the optimisers set themselves up


class Replayed:
    """`learn`, recorded once as a CUDA graph. It must do the same at each call, and never read a tensor's value."""

    def __init__(self, learn: Callable[[Batch], Tensor], device: torch.device) -> None:
        self._learn, self._stream, self._calls = learn, torch.cuda.Stream(device), 0
        self._graph = torch.cuda.CUDAGraph()

    def __call__(self, batch: Batch) -> Tensor:
        self._calls += 1
        device = self._stream.device
        if self._calls <= _WARM_UP_CALLS:
            torch.cuda.synchronize(device)
            with torch.cuda.stream(self._stream):
                loss = self._learn(batch)
            torch.cuda.synchronize(device)
            return loss
        with torch.cuda.device(device):
            if self._calls == _WARM_UP_CALLS + 1:
                self._batch = Batch(*(part.clone() for part in batch))
                with torch.cuda.graph(self._graph, stream=self._stream):
                    self._loss = self._learn(self._batch)
            for kept, part in zip(self._batch, batch, strict=True):
                kept.copy_(part)
            self._graph.replay()
        return self._loss
