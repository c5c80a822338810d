"""An anisotropic network for each of three views, and their fusion."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from custom_nets.core.memory import return_freed_memory
from custom_nets.networks.cascade.anisotropic import AnisotropicNet
from custom_nets.networks.description import Described
from custom_nets.networks.member import Member

# The authors' channel order, and for each view the axes of their LPS volumes that are (slice, height, width).
CASCADE_SEQUENCES = ("FLAIR", "T1", "T1c", "T2")
VIEW_ORDERS = {"axial": (2, 1, 0), "sagittal": (0, 2, 1), "coronal": (1, 2, 0)}
_RAS_TO_LPS = (2, 3)


class ViewNet(nn.Module):
    """A network behind the change to its view: RAS in and out, less the network's margin along ``slice_axis``."""

    def __init__(self, view: str, network: AnisotropicNet) -> None:
        super().__init__()
        self.network = network
        self.slice_axis = VIEW_ORDERS[view][0]
        self.order = [0, 1, *(axis + 2 for axis in VIEW_ORDERS[view])]

    def forward(self, image: Tensor) -> Tensor:
        logits = self.network(image.flip(_RAS_TO_LPS).permute(self.order))
        return logits.permute([self.order.index(axis) for axis in range(5)]).flip(_RAS_TO_LPS)


class MultiView(Described):
    """The mean of the views' softmax: from a volume (4, x, y, z) of any size to (classes, x, y, z).

    Each view takes the whole volume in one pass. As in training, Gaussian noise fills the background and the padding.

    Args:
        plane: the height and width of the training patches; smaller slices are padded to it.
        network: the arguments of :class:`AnisotropicNet`.
    """

    def __init__(
        self, plane: int, views: Sequence[str] = tuple(VIEW_ORDERS), network: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__()
        self.plane = plane
        self.views = nn.ModuleDict({view: ViewNet(view, AnisotropicNet(**(network or {}))) for view in views})

    def view_nets(self) -> list[ViewNet]:
        return [view for view in self.views.values() if isinstance(view, ViewNet)]

    def forward(self, volume: Tensor) -> Tensor:
        return torch.stack([self._one_view(view, volume) for view in self.view_nets()]).mean(0)

    def _one_view(self, view: ViewNet, volume: Tensor) -> Tensor:
        return_freed_memory()  # Each view's tensors have other sizes than the last one's.
        shape, margin = volume.shape[1:], view.network.margin
        padded = [-(-max(size, self.plane) // 4) * 4 for size in shape]
        padded[view.slice_axis] = shape[view.slice_axis] + 2 * margin if margin else -(-shape[view.slice_axis] // 4) * 4
        box = [
            slice((outer - size) // 2, (outer - size) // 2 + size) for outer, size in zip(padded, shape, strict=True)
        ]
        image = torch.randn(len(volume), *padded, generator=torch.Generator().manual_seed(0)).to(volume.device)
        image[:, *box] = volume.where(volume != 0, image[:, *box])
        if margin:
            box[view.slice_axis] = slice(None)
        return view(image[None])[0][:, *box].float().softmax(0)


class MultiClassMember(Member):
    """The paper's variant without a cascade: one WNet for each view tells background, oedema, core and enhancing."""

    def __init__(self, network: MultiView, augmentation: Mapping[str, Any] | None = None) -> None:
        super().__init__(CASCADE_SEQUENCES, False, augmentation)
        self.network = network

    def stages(self) -> list[MultiView]:
        return [self.network]

    def trainable_networks(self) -> list[ViewNet]:
        return self.network.view_nets()

    def forward(self, image: Tensor) -> Tensor:
        tissues = torch.stack([self.network(volume) for volume in self.own_channels(image)])
        return tissues[:, 1:].flip(1).cumsum(1).flip(1).clamp(max=1)
