"""Convolutions over time, plain and gated.

Tensors are [batch, channels, time] in 1-D and [batch, channels, time, frequency] in 2-D. The number
of kernel sizes decides which. Time is always axis 2.
"""

from collections.abc import Sequence
from typing import Any, Literal

import torch
from torch import Tensor, nn

# What each layer remembers between chunks. A forward pass reads its entry and replaces it, and a
# missing entry stands for silence, so an offline run is one long chunk on an empty dict.
State = dict[object, Tensor]

GateInit = Literal["zeros", "kaiming", "kaiming_bias"]


def with_history(owner: object, x: Tensor, frames: int, state: State | None) -> Tensor:
    """Put the `frames` steps that came before `x` in front of it, and remember the last ones."""
    if frames == 0:
        return x
    if state is not None and owner in state:
        joined = torch.cat([state[owner], x], dim=2)
    else:
        joined = nn.functional.pad(x, (0, 0) * (x.dim() - 3) + (frames, 0))
    if state is not None:
        state[owner] = joined[:, :, -frames:].clone()
    return joined


class Conv(nn.Module):
    """A convolution that keeps the number of time steps. Causal ones see no later step.

    With a time kernel of 3, a causal layer puts the 2 steps before the chunk in front of it, so
    output step t comes from steps t-2, t-1 and t. A centred one uses t-1, t and t+1.
    """

    transposed = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel: Sequence[int],
        stride: Sequence[int] | None = None,
        dilation: int = 1,
        causal: bool = True,
    ) -> None:
        super().__init__()
        stride = stride or (1,) * len(kernel)
        reach = (kernel[0] - 1) * dilation
        if causal and stride[0] != 1:
            raise ValueError("a causal convolution cannot stride over time")
        self.history = reach if causal else 0
        kind: Any  # torch types its sizes by the number of axes, which is known only here
        if self.transposed:
            # A transposed convolution's padding trims its output.
            time_padding = reach if causal else (reach + 1 - stride[0]) // 2
            kind = nn.ConvTranspose1d if len(kernel) == 1 else nn.ConvTranspose2d
        else:
            time_padding = 0 if causal else reach // 2
            kind = nn.Conv1d if len(kernel) == 1 else nn.Conv2d
        self.conv = kind(
            in_channels,
            out_channels,
            tuple(kernel),
            stride=tuple(stride),
            padding=(time_padding, *(size // 2 for size in kernel[1:])),
            dilation=(dilation, 1)[: len(kernel)],
        )

    def forward(self, x: Tensor, state: State | None = None) -> Tensor:
        return self.conv(with_history(self, x, self.history, state))


class TrConv(Conv):
    """A transposed convolution. A stride s makes s × T time steps, or s × (F - 1) + 1 bins."""

    transposed = True

    def forward(self, x: Tensor, state: State | None = None) -> Tensor:
        if x.dim() == 3 or self.conv.stride[0] != 1:
            return super().forward(x, state)
        # The same numbers from an ordinary convolution, which a CPU trains up to five times faster:
        # output bin s × m + r takes only the taps r, r + s, ..., so each r becomes a set of channels.
        conv, x = self.conv, with_history(self, x, self.history, state)
        stride, size, trim = conv.stride[1], conv.kernel_size[1], conv.kernel_size[1] // 2
        taps = nn.functional.pad(conv.weight, (0, -size % stride)).unflatten(3, (-1, stride)).flip(2, 3)
        phases = nn.functional.conv2d(
            x,
            taps.permute(4, 1, 0, 2, 3).flatten(0, 1),
            conv.bias.repeat(stride),
            padding=(0 if self.history else conv.padding[0], taps.shape[3] - 1),
            dilation=conv.dilation,
        )
        woven = phases.permute(0, 2, 3, 1).unflatten(3, (stride, -1)).flatten(2, 3)
        return woven[:, :, trim : trim + stride * (x.shape[3] - 1) + 1].contiguous().permute(0, 3, 1, 2)


class GConv(nn.Module):
    """A gated convolution: value(x) × sigmoid(gate(x)). Takes the arguments of `Conv`."""

    branch: type[Conv] = Conv

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel: Sequence[int],
        stride: Sequence[int] | None = None,
        dilation: int = 1,
        causal: bool = True,
        init: GateInit = "kaiming_bias",
    ) -> None:
        super().__init__()
        self.value = self.branch(in_channels, out_channels, kernel, stride, dilation, causal)
        self.gate = self.branch(in_channels, out_channels, kernel, stride, dilation, causal)
        self.sigmoid = nn.Sigmoid()  # a module, so that a forward hook can read or replace the gate
        if init == "zeros":
            nn.init.zeros_(self.gate.conv.weight)
        else:
            nn.init.kaiming_uniform_(self.gate.conv.weight)
        nn.init.constant_(self.gate.conv.bias, 0.5 if init == "kaiming_bias" else 0.0)

    def forward(self, x: Tensor, state: State | None = None) -> Tensor:
        return self.value(x, state) * self.sigmoid(self.gate(x, state))


class TrGConv(GConv):
    """A gated transposed convolution."""

    branch = TrConv
