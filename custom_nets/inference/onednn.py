"""The AU-Net's layers as single calls to oneDNN, torch's CPU library. Each pass over memory that they save counts."""

from typing import cast

import torch
from torch import Tensor, nn

from custom_nets.networks.aunet.blocks import ImageDetail, SubvoxelHead


def runs_bfloat16() -> bool:
    """Whether oneDNN has such convolutions for this CPU at all, fast or emulated."""
    return torch.ops.mkldnn._is_mkldnn_bf16_supported()


class Convolution(nn.Module):
    """For a batch of one, torch sends small tensors and thin kernels to a path that is several times slower."""

    def __init__(self, layer: nn.Conv3d) -> None:
        super().__init__()
        self.weight, self.bias = layer.weight, layer.bias
        self.geometry = layer.padding, layer.stride, layer.dilation, layer.groups
        self.activation = "none"

    def forward(self, features: Tensor) -> Tensor:
        return torch.ops.mkldnn._convolution_pointwise(
            features.to(self.weight.dtype), self.weight, self.bias, *self.geometry, self.activation, [], ""
        )


class FusedDetail(nn.Module):
    """:class:`ImageDetail`, whose second convolution also does the sum and the ReLU."""

    def __init__(self, detail: ImageDetail) -> None:
        super().__init__()
        self.of_image, self.of_features = detail.of_image, cast(Convolution, detail.of_features)

    def forward(self, features: Tensor, image: Tensor) -> Tensor:
        last, total = self.of_features, self.of_image(image)
        return torch.ops.mkldnn._convolution_pointwise_.binary(
            total, features, last.weight, last.bias, *last.geometry, "add", 1.0, "relu", [], ""
        )


class PairedHead(nn.Module):
    """A :class:`SubvoxelHead` of scale 2.

    Putting subvoxels in their places takes longer than computing them. So two neighbours move as one wider number.
    """

    def __init__(self, head: SubvoxelHead) -> None:
        super().__init__()
        self.logits = head.logits
        for tensor in self.logits.parameters():  # From channels (i, j, k, region) to (region, i, j, k).
            tensor.data = tensor.data.unflatten(0, (8, -1)).transpose(0, 1).flatten(0, 1)

    def forward(self, features: Tensor) -> Tensor:
        cells = self.logits(features).movedim(1, -1).contiguous()
        pairs = cells.view(torch.int32 if cells.dtype == torch.bfloat16 else torch.int64).unflatten(-1, (-1, 2, 2))
        placed = pairs.permute(0, 4, 1, 5, 2, 6, 3).contiguous()
        return placed.view(cells.dtype).flatten(4, 5).flatten(2, 3)
