"""The 2.5D input of the AU-Net: one Multi-View Inception block for each sequence."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from custom_nets.networks.layers import Unit, total

# The axis of an RAS volume that is perpendicular to each view.
VIEW_AXES = {"sagittal": 0, "coronal": 1, "axial": 2}


class PerSequenceConvolution(nn.Conv3d):
    """A grouped convolution, computed as a dense one: with so few channels in a group that is faster."""

    def dense_kernel(self) -> Tensor:
        group = torch.eye(self.groups, dtype=self.weight.dtype, device=self.weight.device)
        own_group = group.repeat_interleave(self.out_channels // self.groups, dim=0)
        return (own_group[:, :, None, None, None, None] * self.weight[:, None]).flatten(1, 2)

    def forward(self, input: Tensor) -> Tensor:
        dense = self.dense_kernel()
        return F.conv3d(input.to(dense.dtype), dense, self.bias, self.stride, self.padding)


class MultiViewInception(nn.Module):
    """The sum over views of: an in-plane convolution, a through-plane one, normalisation and ReLU.

    Sequences do not mix: each has ``channels / sequences`` filters, rounded up, and their features are concatenated.

    Args:
        kernels: each view's kernel length, or its in-plane and through-plane lengths. The paper has sagittal 3,
            axial 5 and coronal 7.
        stride: the reduction of the output along every axis.
    """

    def __init__(
        self, sequences: int, channels: int, kernels: Mapping[str, int | Sequence[int]], stride: int, norm: str
    ) -> None:
        super().__init__()
        self.channels, made = channels, -(-channels // sequences) * sequences

        def along(axes: set[int], length: int, in_channels: int) -> PerSequenceConvolution:
            def by_axis(inside: int, outside: int) -> tuple[int, int, int]:
                x, y, z = (inside if axis in axes else outside for axis in range(3))
                return x, y, z

            kernel, strides, padding = by_axis(length, 1), by_axis(stride, 1), by_axis(length // 2, 0)
            return PerSequenceConvolution(in_channels, made, kernel, strides, padding, groups=sequences, bias=False)

        self.views = nn.ModuleDict()
        for view, lengths in sorted(kernels.items()):
            normal, (in_plane, through) = {VIEW_AXES[view]}, (lengths,) * 2 if isinstance(lengths, int) else lengths
            pair = nn.Sequential(along({0, 1, 2} - normal, in_plane, sequences), along(normal, through, made))
            self.views[view] = Unit(pair, made, norm)

    def forward(self, image: Tensor) -> Tensor:
        return total([view(image) for view in self.views.values()])[:, : self.channels]
