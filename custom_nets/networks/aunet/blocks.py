"""The AU-Net's building blocks. Tensors are (batch, channels, x, y, z)."""

from collections.abc import Sequence
from typing import cast

from torch import Tensor, nn
from torch.nn import functional as F

from custom_nets.networks.layers import Unit, total


def convolution(in_channels: int, out_channels: int, kernel: int, stride: int = 1) -> nn.Conv3d:
    """A centred convolution without a bias, which the normalisation after it would cancel."""
    return nn.Conv3d(in_channels, out_channels, kernel, stride, padding=kernel // 2, bias=False)


def convolution_unit(in_channels: int, out_channels: int, kernel: int, norm: str, stride: int = 1) -> Unit:
    return Unit(convolution(in_channels, out_channels, kernel, stride), out_channels, norm)


class ResidualBlock(nn.Module):
    """Two 3x3x3 units beside an identity shortcut."""

    def __init__(self, channels: int, norm: str) -> None:
        super().__init__()
        self.first = convolution_unit(channels, channels, 3, norm)
        self.second = convolution_unit(channels, channels, 3, norm)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.second(self.first(features))


class ParallelDownsampling(nn.Module):
    """The sum of stride-2 convolutions, one for each kernel size."""

    def __init__(self, in_channels: int, out_channels: int, kernels: Sequence[int]) -> None:
        super().__init__()
        self.branches = nn.ModuleList(convolution(in_channels, out_channels, kernel, stride=2) for kernel in kernels)

    def forward(self, features: Tensor) -> Tensor:
        return total([branch(features) for branch in self.branches])


class DecoderLevel(nn.Module):
    """Nearest-neighbour upsampling, a convolution, the additive skip, then residual blocks.

    With ``blocks=0`` one plain unit stands in for the blocks.
    """

    def __init__(self, in_channels: int, channels: int, kernel: int, blocks: int, norm: str) -> None:
        super().__init__()
        # A 1x1x1 unit commutes with nearest-neighbour upsampling, so it runs first, on an eighth of the voxels.
        self.narrows_first = kernel == 1
        self.narrow = convolution_unit(in_channels, channels, kernel, norm)
        refine: list[nn.Module] = [ResidualBlock(channels, norm) for _ in range(blocks)]
        self.refine = nn.Sequential(*(refine or [convolution_unit(channels, channels, 3, norm)]))

    def forward(self, coarse: Tensor, skip: Tensor) -> Tensor:
        if self.narrows_first:
            fine = F.interpolate(self.narrow(coarse), skip.shape[2:])
        else:
            fine = self.narrow(F.interpolate(coarse, skip.shape[2:]))
        return self.refine(fine + skip)


class SubvoxelHead(nn.Module):
    """A 1x1x1 convolution that gives each feature voxel's ``scale``^3 image voxels logits of their own."""

    def __init__(self, channels: int, regions: int, scale: int) -> None:
        super().__init__()
        self.scale = scale
        self.logits = nn.Conv3d(channels, scale**3 * regions, 1)
        # Subvoxels start alike, or the first predictions would be a chequerboard; tumour starts rare.
        weight = self.logits.weight.data
        weight.copy_(weight[:regions].repeat(scale**3, 1, 1, 1, 1))
        nn.init.constant_(cast(Tensor, self.logits.bias), -3.0)

    def forward(self, features: Tensor) -> Tensor:
        batch, _, x, y, z = features.shape
        n = self.scale
        cells = self.logits(features).reshape(batch, n, n, n, -1, x, y, z)
        return cells.permute(0, 4, 5, 1, 6, 2, 7, 3).reshape(batch, -1, x * n, y * n, z * n)


class ImageDetail(nn.Module):
    """Joins coarse features with the ``scale``^3 image voxels under each, so that the head can follow thin rims."""

    def __init__(self, sequences: int, in_channels: int, channels: int, scale: int) -> None:
        super().__init__()
        self.of_image = nn.Conv3d(sequences, channels, scale, stride=scale, bias=False)
        self.of_features = nn.Conv3d(in_channels, channels, 1)

    def forward(self, features: Tensor, image: Tensor) -> Tensor:
        return (self.of_features(features) + self.of_image(image)).relu_()
