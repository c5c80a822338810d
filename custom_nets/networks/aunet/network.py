"""The asymmetric U-Net of Rosas-Gonzalez et al. 2021, doi:10.3389/fneur.2021.609646."""

from collections.abc import Mapping, Sequence

from torch import Tensor, nn

from custom_nets.networks.aunet.blocks import (
    DecoderLevel,
    ImageDetail,
    ParallelDownsampling,
    ResidualBlock,
    SubvoxelHead,
    convolution_unit,
)
from custom_nets.networks.aunet.inception import MultiViewInception
from custom_nets.networks.description import Described
from custom_nets.networks.layers import Unit


class AUNet(Described):
    """A residual U-Net whose encoder is deeper than its decoder, with additive skips.

    Maps an image (batch, in_channels, x, y, z) in RAS to logits (batch, out_channels, x, y, z). Each size must be
    a multiple of ``input_stride * 2 ** (len(widths) - 1)``. The defaults are the paper's 3D network.

    Args:
        in_channels: the number of sequences.
        out_channels: the number of regions, each with a sigmoid of its own.
        widths: the channels of each level, finest first. The last level is the bottleneck.
        encoder_blocks: the residual blocks of each level on the way down.
        decoder_blocks: the same on the way up, for all but the bottleneck; 0 means one plain convolution.
        views: ``None`` for the 3D input, or each view's kernel length for the 2.5D Multi-View Inception input.
        input_stride: 1 as in the paper. With 2 the input block halves the resolution and the head restores it.
        down_kernels: the kernel sizes of the parallel stride-2 convolutions between levels.
        up_kernel: the kernel size of the convolution that narrows upsampled features.
        norm: ``"instance"`` as in the paper, or ``"batch"``, whose result does not depend on the crop.
        detail_channels: the width of a layer before the head that sees the image at full resolution; 0 for none.
    """

    def __init__(
        self,
        in_channels: int = 4,
        out_channels: int = 3,
        widths: Sequence[int] = (32, 32, 64, 128, 256, 256),
        encoder_blocks: Sequence[int] = (2, 2, 2, 2, 2, 2),
        decoder_blocks: Sequence[int] = (1, 1, 1, 1, 1),
        views: Mapping[str, int | Sequence[int]] | None = None,
        input_stride: int = 1,
        down_kernels: Sequence[int] = (3, 5),
        up_kernel: int = 3,
        norm: str = "instance",
        detail_channels: int = 0,
    ) -> None:
        super().__init__()
        entries: list[nn.Module] = [
            MultiViewInception(in_channels, widths[0], views, input_stride, norm)
            if views
            else convolution_unit(in_channels, widths[0], 3, norm, input_stride)
        ]
        steps = list(zip(widths[:-1], widths[1:], decoder_blocks, strict=True))
        entries += [Unit(ParallelDownsampling(fine, coarse, down_kernels), coarse, norm) for fine, coarse, _ in steps]
        self.encoder = nn.ModuleList(
            nn.Sequential(entry, *(ResidualBlock(width, norm) for _ in range(blocks)))
            for entry, width, blocks in zip(entries, widths, encoder_blocks, strict=True)
        )
        self.decoder = nn.ModuleList(
            DecoderLevel(coarse, fine, up_kernel, blocks, norm) for fine, coarse, blocks in reversed(steps)
        )
        self.detail = ImageDetail(in_channels, widths[0], detail_channels, input_stride) if detail_channels else None
        self.head = SubvoxelHead(detail_channels or widths[0], out_channels, input_stride)

    def forward(self, image: Tensor) -> Tensor:
        skips: list[Tensor] = []
        features = image
        for down in self.encoder:
            features = down(features)
            skips.append(features)
        features = skips.pop()
        for up in self.decoder:
            features = up(features, skips.pop())
        if self.detail is not None:
            features = self.detail(features, image)
        return self.head(features)
