"""A faster form of the same networks, for inference only."""

from collections.abc import Callable
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.fusion import fuse_conv_bn_eval

from custom_nets.inference.devices import wants_bfloat16
from custom_nets.inference.onednn import Convolution, FusedDetail, PairedHead, runs_bfloat16
from custom_nets.networks import AUNet, Ensemble, WindowedMember
from custom_nets.networks.aunet.blocks import ImageDetail, ParallelDownsampling, SubvoxelHead
from custom_nets.networks.aunet.inception import PerSequenceConvolution
from custom_nets.networks.layers import Unit


def optimise_for_inference(ensemble: Ensemble, device: torch.device, bfloat16: bool | str = False) -> Ensemble:
    """Changes ``ensemble`` in place, once: layers merged, batch normalisation folded, channels last.

    Args:
        bfloat16: whether a CPU runs AU-Nets with batch normalisation in that format.
    """
    if ensemble.optimised_for == device:
        return ensemble
    _replace(ensemble.eval(), ParallelDownsampling, _merged)
    _replace(ensemble, PerSequenceConvolution, _dense)
    _replace(ensemble, Unit, _folded)
    if device.type == "cpu" and torch.backends.mkldnn.is_available():
        _replace(ensemble, nn.Conv3d, _direct)
        _replace(ensemble, Unit, _with_fused_relu)
        _replace(ensemble, ImageDetail, FusedDetail)
        _replace(ensemble, SubvoxelHead, lambda head: PairedHead(head) if head.scale == 2 else head)
        if wants_bfloat16(bfloat16) and runs_bfloat16():
            for member in _local_members(ensemble):
                member.bfloat16().register_forward_pre_hook(_as_bfloat16)
    for member in _local_members(ensemble):
        # Coarser levels round their sizes up themselves, and padding for them would add a sixth to the work.
        member.multiple = cast(AUNet, member.network).arguments["input_stride"]
    ensemble.optimised_for = device
    return ensemble.to(device, memory_format=torch.channels_last_3d)  # type: ignore[call-overload]


def _local_members(ensemble: Ensemble) -> list[WindowedMember]:
    """The AU-Nets with batch normalisation. They take no statistics over the image, so only nearby voxels count."""
    windowed = (member for member in ensemble.members if isinstance(member, WindowedMember))
    return [each for each in windowed if isinstance(each.network, AUNet) and each.network.arguments["norm"] == "batch"]


def _as_bfloat16(_: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    return inputs[0].to(torch.bfloat16, memory_format=torch.channels_last_3d)


def _replace[Layer: nn.Module](network: nn.Module, kind: type[Layer], change: Callable[[Layer], nn.Module]) -> None:
    """Every layer of exactly this ``kind``: a subclass may compute something else."""
    for name, layer in list(network.named_modules()):
        if type(layer) is kind:
            network.set_submodule(name, change(layer))


def _merged(parallel: ParallelDownsampling) -> nn.Module:
    """A sum of centred convolutions is one convolution with the sum of their kernels."""
    widest, *others = sorted(cast(list[nn.Conv3d], parallel.branches), key=lambda branch: -branch.kernel_size[0])
    for other in others:
        widest.weight.data += F.pad(other.weight.data, [(widest.kernel_size[0] - other.kernel_size[0]) // 2] * 6)
    return widest


def _dense(grouped: PerSequenceConvolution) -> nn.Module:
    grouped.weight, grouped.groups = nn.Parameter(grouped.dense_kernel()), 1
    grouped.__class__ = nn.Conv3d  # type: ignore[assignment]
    return grouped


def _folded(unit: Unit) -> Unit:
    *earlier, last = unit.linear if isinstance(unit.linear, nn.Sequential) else [unit.linear]
    if isinstance(unit.norm, nn.BatchNorm3d) and isinstance(last, nn.Conv3d):
        unit.linear, unit.norm = nn.Sequential(*earlier, fuse_conv_bn_eval(last, unit.norm)), nn.Identity()
    return unit


def _direct(layer: nn.Conv3d) -> nn.Module:
    return Convolution(layer) if layer.padding_mode == "zeros" and not isinstance(layer.padding, str) else layer


def _with_fused_relu(unit: Unit) -> nn.Module:
    if not (isinstance(unit.norm, nn.Identity) and isinstance(unit.activation, nn.ReLU)):
        return unit
    cast(Convolution, cast(nn.Sequential, unit.linear)[-1]).activation = "relu"
    return unit.linear
