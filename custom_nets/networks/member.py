"""The contract of everything that segments, and the member that puts one network behind a sliding window."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import torch
from monai.inferers import sliding_window_inference
from torch import Tensor, nn
from torch.nn import functional as F

from custom_nets.core.sequences import SEQUENCES, parse_sequences
from custom_nets.networks.description import Described


@dataclass(frozen=True)
class Augmentation:
    """The changes that a member saw in training, and so may see at test time.

    Attributes:
        flip_axes: of 0 (left-right), 1 (back-front) and 2 (down-up).
        rotation_degrees: the largest rotation about each axis, either way.
        scale: the least and greatest zoom.
        noise: the largest deviation of added Gaussian noise, in z-scores.
    """

    flip_axes: Sequence[int] = ()
    rotation_degrees: float = 0.0
    scale: Sequence[float] = (1.0, 1.0)
    noise: float = 0.0


class Member(Described):
    """Maps a whole brain (batch, 4, x, y, z) to the probabilities of WT, TC and ET (batch, 3, x, y, z).

    The image is in RAS at 1 mm, of any size, z-scored, in the order of ``SEQUENCES``. It is zero outside the brain,
    and throughout a sequence that is absent.

    Args:
        sequences: those that the member reads, in its own order.
        optional_sequences: whether it was trained to do without any of them.
        augmentation: the fields of :class:`Augmentation`.
    """

    def __init__(
        self, sequences: Sequence[str], optional_sequences: bool, augmentation: Mapping[str, Any] | None
    ) -> None:
        super().__init__()
        self.sequences = list(parse_sequences(sequences, "a member's sequences"))
        self.channels = [SEQUENCES.index(name) for name in self.sequences]
        self.optional_sequences = optional_sequences
        self.augmentation = Augmentation(**(augmentation or {}))

    def accepts(self, available: Collection[str]) -> bool:
        present = [name in available for name in self.sequences]
        return any(present) if self.optional_sequences else all(present)

    def own_channels(self, image: Tensor) -> Tensor:
        return image if self.channels == list(range(image.shape[1])) else image[:, self.channels]

    def trainable_networks(self) -> Sequence[nn.Module]:
        """The networks that learn, each from patches and a loss of its own."""
        raise NotImplementedError


class WindowedMember(Member):
    """One network that returns three logits, behind MONAI's sliding window. A brain that fits takes one pass.

    Args:
        network: an AU-Net, or any other module from (batch, sequences, x, y, z) to (batch, 3, x, y, z).
        window: the largest input to give it, in voxels.
        overlap: of neighbouring windows, as a fraction.
        multiple: the image is padded with zeros until each size is a multiple of this.
    """

    def __init__(
        self,
        network: nn.Module,
        window: Sequence[int] = (128, 128, 128),
        overlap: float = 0.5,
        multiple: int = 32,
        sequences: Sequence[str] = SEQUENCES,
        optional_sequences: bool = False,
        augmentation: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(sequences, optional_sequences, augmentation)
        self.network = network
        self.window = list(window)
        self.overlap = float(overlap)
        self.multiple = multiple

    def trainable_networks(self) -> Sequence[nn.Module]:
        return [self.network]

    def forward(self, image: Tensor) -> Tensor:
        x, y, z = image.shape[2], image.shape[3], image.shape[4]
        n = self.multiple
        padded = F.pad(self.own_channels(image), [0, (n - z % n) % n, 0, (n - y % n) % n, 0, (n - x % n) % n])
        if x <= self.window[0] and y <= self.window[1] and z <= self.window[2]:
            logits = self.network(padded)
        else:
            logits = self._slide(padded)
        return logits.float().sigmoid()[:, :, :x, :y, :z]

    @torch.jit.unused
    def _slide(self, image: Tensor) -> Tensor:
        window = list(map(min, self.window, image.shape[2:], strict=True))
        return cast(Tensor, sliding_window_inference(image, window, 1, self.network, self.overlap, mode="gaussian"))
