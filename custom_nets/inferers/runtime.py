"""A faster form of the same networks, for inference only."""

import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.fusion import fuse_conv_bn_eval

from custom_nets.networks import Ensemble
from custom_nets.networks.blocks import ParallelDownsampling, Unit


def for_inference(ensemble: Ensemble, device: torch.device) -> Ensemble:
    """Changes ``ensemble`` in place: parallel convolutions merged, batch normalisation folded, channels last."""
    for unit in [module for module in ensemble.eval().modules() if isinstance(module, Unit)]:
        if isinstance(unit.linear, ParallelDownsampling):
            unit.linear = _merged(list(unit.linear.branches))  # type: ignore[arg-type]
        if isinstance(unit.norm, nn.BatchNorm3d):
            *earlier, last = unit.linear if isinstance(unit.linear, nn.Sequential) else [unit.linear]
            unit.linear = nn.Sequential(*earlier, fuse_conv_bn_eval(last, unit.norm))  # type: ignore[type-var]
            unit.norm = nn.Identity()
    return ensemble.to(device, memory_format=torch.channels_last_3d)  # type: ignore[call-overload]


def _merged(branches: list[nn.Conv3d]) -> nn.Conv3d:
    """A sum of centred convolutions is one convolution with the sum of their kernels."""
    widest, *others = sorted(branches, key=lambda branch: -branch.kernel_size[0])
    for other in others:
        widest.weight.data += F.pad(other.weight.data, [(widest.kernel_size[0] - other.kernel_size[0]) // 2] * 6)
    return widest
