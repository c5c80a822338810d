"""WNet, TNet and ENet of Wang et al. 2019, doi:10.3389/fncom.2019.00056, as their released checkpoints have them.

Tensors are (batch, channels, slice, height, width).
"""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from custom_nets.networks.layers import Unit

# At inference a stage takes so many voxels in one piece. More pass a slice at a time, which stays in the CPU's cache.
_MOST_VOXELS_AT_ONCE = 1_000_000
_SAMPLED_TRIPLES = 8


class _Layers:
    """Makes layers that work within slices or, if ``isotropic``, across them too."""

    def __init__(self, isotropic: bool) -> None:
        self.isotropic = isotropic

    def shape(self, within: int, across: int) -> tuple[int, int, int]:
        return within if self.isotropic else across, within, within

    def convolution(self, in_channels: int, out_channels: int, dilation: int = 1) -> nn.Conv3d:
        padding, dilations = self.shape(dilation, 0), self.shape(dilation, 1)
        return nn.Conv3d(in_channels, out_channels, self.shape(3, 1), 1, padding, dilations, bias=False)

    def across(self, channels: int) -> nn.Module:
        return (
            nn.Identity() if self.isotropic else _unit(nn.Conv3d(channels, channels, (3, 1, 1), bias=False), channels)
        )

    def down(self, channels: int) -> Unit:
        far_edges = nn.ConstantPad3d((0, 1, 0, 1, 0, int(self.isotropic)), 0.0)
        halving = nn.Conv3d(channels, channels, self.shape(3, 1), self.shape(2, 1), bias=False)
        return _unit(nn.Sequential(far_edges, halving), channels)

    def up(self, in_channels: int, out_channels: int) -> Unit:
        return _unit(Doubling(in_channels, out_channels, self.shape(3, 1), self.shape(2, 1), bias=False), out_channels)


def _unit(linear: nn.Module, channels: int) -> Unit:
    return Unit(linear, channels, VolumeNorm(channels), nn.PReLU(channels, init=0.0))


class VolumeNorm(nn.Module):
    """Batch normalisation by the input's own statistics, at inference too, as the authors ran their networks.

    Fixed statistics cost their released weights a tenth of their Dice.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.ones(channels)), nn.Parameter(torch.zeros(channels))
        self._last: tuple[Tensor, Tensor] | None = None
        self._holding = False

    @contextmanager
    def holding(self) -> Iterator[None]:
        """Meanwhile the statistics of the last input serve all new ones."""
        self._holding = True
        try:
            yield
        finally:
            self._holding = False

    def forward(self, features: Tensor) -> Tensor:
        if self.training:
            return F.batch_norm(features, None, None, self.weight, self.bias, training=True)
        if self._last is None or not self._holding:
            # Every third row gives nearly the same statistics.
            sample = features.detach()[:, :, :, ::3].movedim(1, -1).flatten(0, -2).float()
            mean = sample.mean(0)
            scale = self.weight * ((sample - mean).square_().mean(0) + 1e-5).rsqrt()
            self._last = scale[:, None, None, None], (self.bias - mean * scale)[:, None, None, None]
        scale, shift = self._last
        return torch.addcmul(shift, features, scale)


class Doubling(nn.ConvTranspose3d):
    """A transposed convolution without the last of its 2n + 1 rows."""

    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        sizes = (size * stride for size, stride in zip(input.shape[2:], self.stride, strict=True))
        return super().forward(input)[:, :, *map(slice, sizes)]


class DilatedResidual(nn.Module):
    """(Normalisation, PReLU, convolution) twice, plus the input, which is padded with zero channels if narrower."""

    def __init__(self, layers: _Layers, in_channels: int, channels: int, dilation: int) -> None:
        super().__init__()
        self.entry = _unit(nn.Identity(), in_channels)
        self.first = _unit(layers.convolution(in_channels, channels, dilation), channels)
        self.second = layers.convolution(channels, channels, dilation)
        self.shortcut = slice((channels - in_channels) // 2, (channels + in_channels) // 2)

    def forward(self, features: Tensor) -> Tensor:
        result = self.second(self.first(self.entry(features)))
        result[:, self.shortcut] += features
        return result


class Stage(nn.Module):
    """Layers within slices, a 3x1x1 convolution across them that loses one at each end, and perhaps downsampling."""

    def __init__(self, layers: _Layers, before: Sequence[nn.Module], channels: int, down: bool = False) -> None:
        super().__init__()
        self.isotropic = layers.isotropic
        self.within = nn.Sequential(*before)
        self.fuse = layers.across(channels)
        self.down = layers.down(channels) if down else nn.Identity()

    def forward(self, features: Tensor) -> Tensor:
        if self.training or self.isotropic or len(features) > 1 or features[0, 0].numel() <= _MOST_VOXELS_AT_ONCE:
            return self.down(self.fuse(self.within(features)))
        return self._streamed(features)

    def _streamed(self, features: Tensor) -> Tensor:
        # Three slices from each of a few positions give the statistics.
        starts = torch.linspace(0, features.shape[2] - 3, 2 * _SAMPLED_TRIPLES + 1)[1::2].round().int().tolist()
        sample = self.within(_compact(torch.cat([features.narrow(2, start, 3) for start in starts])))
        done = {
            start + k: triple[None, :, k : k + 1]
            for start, triple in zip(starts, sample, strict=True)
            for k in range(3)
        }
        channels, _, *plane = self.down(self.fuse(sample)).shape[1:]
        # One block for the result: many small ones would fragment the heap between the slices' temporaries.
        result = sample.new_empty(1, features.shape[2] - 2, *plane, channels).movedim(-1, 1)
        recent: deque[Tensor] = deque(maxlen=3)
        with ExitStack() as held:
            for norm in (module for module in self.modules() if isinstance(module, VolumeNorm)):
                held.enter_context(norm.holding())
            for index, one in enumerate(features.split(1, dim=2)):
                recent.append((done[index] if index in done else self.within(one)).movedim(1, -1))
                if index >= 2:
                    result[:, :, index - 2 : index - 1] = self.down(
                        self.fuse(torch.cat(list(recent), 1).movedim(-1, 1))
                    )
        return result


def _compact(slices: Tensor) -> Tensor:
    return slices.contiguous(memory_format=torch.channels_last_3d)


class AnisotropicNet(nn.Module):
    """From (batch, 4, slices, height, width) to logits (batch, classes, slices - 2 * ``margin``, height, width).

    Height and width must be multiples of 4, and if ``isotropic`` the slices too.

    Args:
        downsamples_twice: true for WNet and TNet, false for ENet, whose target is small.
        isotropic: the paper's variant with 3x3x3 kernels, 3D resampling and no convolution across slices alone.
    """

    def __init__(
        self, downsamples_twice: bool = True, classes: int = 2, width: int = 32, isotropic: bool = False
    ) -> None:
        super().__init__()
        layers = _Layers(isotropic)
        self.margin = 0 if isotropic else 4

        def blocks(*dilations: int) -> list[nn.Module]:
            return [DilatedResidual(layers, width, width, dilation) for dilation in dilations]

        def head(channels: int, doublings: int) -> nn.Sequential:
            ups: list[nn.Module] = [layers.up(channels if index else width, channels) for index in range(doublings)]
            return nn.Sequential(*(ups or [layers.convolution(width, channels)]))

        self.stages = nn.ModuleList(
            [
                Stage(layers, [DilatedResidual(layers, 4, width, 1), *blocks(1)], width, down=downsamples_twice),
                Stage(layers, blocks(1, 1), width),
                Stage(layers, [layers.down(width), *blocks(1, 2, 3)], width),
                Stage(layers, blocks(3, 2, 1), width),
            ]
        )
        extra = int(downsamples_twice)
        self.heads = nn.ModuleList([head(classes, extra), head(2 * classes, 1 + extra), head(4 * classes, 1 + extra)])
        self.output = layers.convolution(7 * classes, classes)
        for module in self.modules():
            if isinstance(module, nn.Conv3d | nn.ConvTranspose3d):
                deviation = (2 / module.weight[0].numel()) ** 0.5
                nn.init.trunc_normal_(module.weight, std=deviation, a=-2 * deviation, b=2 * deviation)

    def forward(self, image: Tensor) -> Tensor:
        first, *later = self.stages
        features, levels = first(_compact(image)), []
        for stage in later:
            levels.append(features := stage(features))
        slices = features.shape[2]
        if self.margin:
            levels = [level.narrow(2, (level.shape[2] - slices) // 2, slices) for level in levels]
        joined = torch.cat([head(_compact(level)) for head, level in zip(self.heads, levels, strict=True)], dim=1)
        return self.output(_compact(joined))
