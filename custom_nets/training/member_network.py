"""One network of one member, as the trainer runs it."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from custom_nets.inference.devices import choose_device, wants_bfloat16
from custom_nets.networks import AUNet, Ensemble
from custom_nets.networks.layers import Unit

# Torch's default of 0.1 averages too few patches to stand for whole brains.
_STATISTICS_MOMENTUM = 0.03


class MemberNetwork:
    """An AU-Net member has one network, and a cascade up to nine. Each learns from batches of its own.

    Args:
        member_index: in the ensemble, and ``network_index`` in the member.
        bfloat16: whether a CPU convolves in that format, where that is safe. The weights and the loss stay float32.
    """

    def __init__(
        self, ensemble: Ensemble, member_index: int, network_index: int, device: torch.device, bfloat16: bool
    ) -> None:
        self.member_index, self.network_index, self.device, self.bfloat16 = (
            member_index,
            network_index,
            device,
            bfloat16,
        )
        self.member = ensemble.member_list()[member_index].to(device, memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
        self.module: nn.Module = self.member.trainable_networks()[network_index]
        self.parameters = [each for each in self.module.parameters() if each.requires_grad]
        self._norms = [module for module in self.module.modules() if isinstance(module, nn.BatchNorm3d)]
        for norm in self._norms:
            norm.momentum = _STATISTICS_MOMENTUM
        for unit in self.module.modules():
            if type(unit) is Unit and type(unit.linear) is nn.Conv3d and unit.norm in self._norms:
                unit.__class__ = _FoldingUnit

    def logits(self, patches: Tensor, frozen_statistics: bool) -> Tensor:
        """From (batch, 4, x, y, z). With ``frozen_statistics``, batch normalisation works as at inference."""
        self.module.train()
        for norm in self._norms:
            norm.train(not frozen_statistics)
        patches = self.member.own_channels(patches.to(self.device)).contiguous(memory_format=torch.channels_last_3d)
        with torch.autocast(self.device.type, torch.bfloat16, self._uses_bfloat16(patches), cache_enabled=False):
            return self.module(patches)

    def _uses_bfloat16(self, patches: Tensor) -> bool:
        if self.device.type == "cuda":
            return torch.cuda.is_bf16_supported(including_emulation=False)
        if not (self.bfloat16 and isinstance(self.module, AUNet)):
            return False
        # On a CPU, torch 2.13 gives wrong bfloat16 gradients for a kernel that is larger than its input.
        reduction = self.module.arguments["input_stride"] * 2 ** (len(self.module.arguments["widths"]) - 1)
        return min(patches.shape[2:]) >= max(4 * reduction, 16)


def place_networks(ensemble: Ensemble, device: str | torch.device, bfloat16: bool | str) -> list[MemberNetwork]:
    """All the members' networks. With the device ``"auto"``, the members are dealt to the GPUs of this process."""
    devices = [choose_device(device)]
    if device == "auto" and devices[0].type == "cuda" and not torch.distributed.is_initialized():
        devices = [torch.device("cuda", index) for index in range(torch.cuda.device_count())]
    return [
        MemberNetwork(ensemble, index, network, devices[index % len(devices)], wants_bfloat16(bfloat16))
        for index, member in enumerate(ensemble.member_list())
        for network in range(len(member.trainable_networks()))
    ]


class _FoldingUnit(Unit):
    """Folds frozen statistics into the kernel, which saves two passes over the features in every step."""

    linear: nn.Conv3d
    norm: nn.BatchNorm3d

    def forward(self, features: Tensor) -> Tensor:
        linear, norm = self.linear, self.norm
        if norm.training or norm.running_mean is None or norm.running_var is None or linear.bias is not None:
            return super().forward(features)
        scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
        kernel, bias = linear.weight * scale[:, None, None, None, None], norm.bias - norm.running_mean * scale
        return self.activation(F.conv3d(features, kernel, bias, linear.stride, linear.padding, linear.dilation))
