"""The running summary of one study's samples. A sample is one member's answer to one augmented copy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from custom_nets.core.labels import REGIONS, nest
from custom_nets.core.morphology import Box, bounding_box
from custom_nets.core.overlap import ratio
from custom_nets.inference.entropy import binary_entropy


@dataclass(frozen=True)
class _PackedMasks:
    """One sample's regions, a bit for each voxel, inside the box of its tumour."""

    box: Box
    bits: np.ndarray

    def unpacked(self) -> np.ndarray:
        return np.unpackbits(self.bits, axis=-1, count=self.box[2].stop - self.box[2].start).view(bool)


class RunningSummary:
    """Each sample is folded in and dropped, so memory hardly grows with their number.

    Args:
        brain: boolean (x, y, z). Nothing outside it counts as tumour.
        regions: those that can be measured with these weights and sequences. The others stay empty in the result.
        sums_entropy: whether to pay for the sum that ``mutual_information`` needs.
        fitted: that of the ensemble which gives the samples, so that no other's calibration can be applied to them.
    """

    def __init__(
        self,
        brain: Tensor,
        regions: Sequence[str] = REGIONS,
        sums_entropy: bool = False,
        fitted: Mapping[str, Any] | None = None,
    ) -> None:
        self.regions, self.fitted = tuple(regions), fitted or {}
        self.brain = brain.cpu().numpy()
        self._probability_sum = torch.zeros(len(REGIONS), *brain.shape, device=brain.device)
        self._entropy_sum = torch.zeros_like(self._probability_sum) if sums_entropy else None
        self._unseen: Tensor | int = 0
        self._masks: list[_PackedMasks] = []

    def __len__(self) -> int:
        return len(self._masks)

    def add(self, probabilities: Tensor, seen: Tensor | None = None) -> None:
        """Add (3, x, y, z). A voxel that the sample has not ``seen`` (x, y, z) gets no vote from it, either way."""
        if seen is not None:
            probabilities = probabilities * seen
            self._unseen = self._unseen + (~seen).short()
        self._probability_sum += probabilities
        if self._entropy_sum is not None:
            self._entropy_sum += binary_entropy(probabilities)
        masks = probabilities.cpu().numpy() > 0.5
        box = bounding_box(masks.any(axis=0) & self.brain)
        self._masks.append(_PackedMasks(box, np.packbits(nest(masks[:, *box] & self.brain[box]), axis=-1)))

    def _mean(self, total: Tensor) -> Tensor:
        return total / torch.as_tensor(len(self) - self._unseen).clamp(min=1)

    def mean_probability(self) -> Tensor:
        """(3, x, y, z), like the next two."""
        return self._mean(self._probability_sum)

    def mean_entropy(self) -> Tensor:
        if self._entropy_sum is None:
            raise ValueError("this summary was made without sums_entropy")
        return self._mean(self._entropy_sum)

    def vote_share(self) -> Tensor:
        """The share of samples whose hard labels put the voxel in the region."""
        votes = np.zeros(self._probability_sum.shape, np.float32)
        for masks in self._masks:
            votes[:, *masks.box] += masks.unpacked()
        return self._mean(torch.from_numpy(votes).to(self._probability_sum.device))

    def volumes(self) -> np.ndarray:
        """(samples, 3), in voxels."""
        return np.array([list(map(np.count_nonzero, masks.unpacked())) for masks in self._masks])

    def sample_dice(self, regions: np.ndarray) -> np.ndarray:
        """(samples, 3): each sample's Dice with boolean ``regions`` (3, x, y, z)."""
        sizes = np.array(list(map(np.count_nonzero, regions)))
        shared = [list(map(np.count_nonzero, masks.unpacked() & regions[:, *masks.box])) for masks in self._masks]
        return np.vectorize(ratio)(2 * np.array(shared), self.volumes() + sizes)
