"""Members times augmentations, folded into one consensus."""

from collections.abc import Sequence
from typing import Any

import torch
from monai.inferers import Inferer
from torch import Tensor

from custom_nets.inferers.augmentation import TestTimeAugmentation
from custom_nets.networks import Ensemble
from custom_nets.studies.sequences import SEQUENCES
from custom_nets.uncertainty.consensus import Consensus


class EnsembleInferer(Inferer):
    """From images (batch, 4, x, y, z) to a :class:`Consensus` for each, with mixed precision on a GPU.

    Args:
        measures: the uncertainty measures that will be asked of the result.
    """

    def __init__(self, augmentation: TestTimeAugmentation, measures: Sequence[str] = ()) -> None:
        self.augmentation, self.sums_entropy = augmentation, "mutual_information" in measures

    @torch.no_grad()
    def __call__(self, inputs: Tensor, network: Ensemble, *args: Any, **kwargs: Any) -> list[Consensus]:  # type: ignore[override]
        with torch.autocast("cuda", enabled=inputs.is_cuda):
            return [self._consensus(image, network) for image in inputs.as_subclass(Tensor)]

    def _consensus(self, image: Tensor, ensemble: Ensemble) -> Consensus:
        members = ensemble.members_for([name for name, volume in zip(SEQUENCES, image, strict=True) if volume.any()])
        consensus = Consensus((image != 0).any(0), self.sums_entropy, ensemble.fitted)
        image = image[None].contiguous(memory_format=torch.channels_last_3d)[0]
        for index, member in enumerate(members):
            for probabilities, seen in self.augmentation.samples(member, image, index, len(members)):
                consensus.add(probabilities, seen)
        return consensus
