"""A faster form of the same networks, for inference only."""

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.fusion import fuse_conv_bn_eval

from custom_nets.inference.devices import wants_bfloat16
from custom_nets.networks import AUNet, Ensemble
from custom_nets.networks.aunet.blocks import ParallelDownsampling
from custom_nets.networks.layers import Unit


def optimise_for_inference(ensemble: Ensemble, device: torch.device, bfloat16: bool | str = False) -> Ensemble:
    """Changes ``ensemble`` in place: parallel convolutions merged, batch normalisation folded, channels last.

    Args:
        bfloat16: whether a CPU runs AU-Nets with batch normalisation in that format, all but their heads.
    """
    for unit in [module for module in ensemble.eval().modules() if isinstance(module, Unit)]:
        if isinstance(unit.linear, ParallelDownsampling):
            unit.linear = _merge(list(unit.linear.branches))  # type: ignore[arg-type]
        *earlier, last = unit.linear if isinstance(unit.linear, nn.Sequential) else [unit.linear]
        if isinstance(unit.norm, nn.BatchNorm3d) and isinstance(last, nn.Conv3d):
            folded = fuse_conv_bn_eval(last, unit.norm)
            unit.linear, unit.norm = nn.Sequential(*earlier, folded), nn.Identity()
    if device.type == "cpu" and torch.backends.mkldnn.is_available():
        bfloat16 = wants_bfloat16(bfloat16) and runs_bfloat16()
        for module in ensemble.modules():
            if type(module) is nn.Conv3d and module.padding_mode == "zeros" and not isinstance(module.padding, str):
                module.__class__ = _OneDnnConvolution
            if isinstance(module, AUNet) and module.arguments["norm"] == "batch" and bfloat16:
                module.encoder.bfloat16()
                module.decoder.bfloat16()
    return ensemble.to(device, memory_format=torch.channels_last_3d)  # type: ignore[call-overload]


def runs_bfloat16() -> bool:
    """Whether oneDNN has such convolutions for this CPU at all, fast or emulated."""
    return torch.ops.mkldnn._is_mkldnn_bf16_supported()


class _OneDnnConvolution(nn.Conv3d):
    """For a batch of one, torch sends small tensors and thin kernels to a path that is several times slower."""

    def forward(self, input: Tensor) -> Tensor:
        input, padding = input.to(self.weight.dtype), cast(tuple[int, ...], self.padding)
        return torch.mkldnn_convolution(input, self.weight, self.bias, padding, self.stride, self.dilation, self.groups)


def _merge(branches: list[nn.Conv3d]) -> nn.Conv3d:
    """A sum of centred convolutions is one convolution with the sum of their kernels."""
    widest, *others = sorted(branches, key=lambda branch: -branch.kernel_size[0])
    for other in others:
        widest.weight.data += F.pad(other.weight.data, [(widest.kernel_size[0] - other.kernel_size[0]) // 2] * 6)
    return widest
