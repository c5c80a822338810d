"""Members times augmentations, folded into one running summary."""

from collections.abc import Sequence
from typing import Any

import torch
from monai.inferers import Inferer
from torch import Tensor

from custom_nets.core.labels import visible_regions
from custom_nets.core.options import names
from custom_nets.core.sequences import SEQUENCES
from custom_nets.inference.running_summary import RunningSummary
from custom_nets.inference.runtime import optimise_for_inference
from custom_nets.inference.test_time_augmentation import TestTimeAugmentation
from custom_nets.networks import Ensemble


class EnsembleInferer(Inferer):
    """From images (batch, 4, x, y, z) to a :class:`RunningSummary` for each, with mixed precision on a GPU.

    Args:
        measures: the uncertainty measures that will be asked of the result.
    """

    def __init__(
        self, augmentation: TestTimeAugmentation, measures: str | Sequence[str] = (), bfloat16: bool | str = False
    ) -> None:
        self._bfloat16 = bfloat16
        self.augmentation, self.sums_entropy = augmentation, "mutual_information" in names(measures)

    @torch.no_grad()
    def __call__(self, inputs: Tensor, network: Ensemble, *args: Any, **kwargs: Any) -> list[RunningSummary]:  # type: ignore[override]
        # MONAI Label's stock app passes the networks as it loaded them. A second time changes nothing.
        network = optimise_for_inference(network, inputs.device, self._bfloat16)
        with torch.autocast("cuda", enabled=inputs.is_cuda):
            return [self.sample(image, network) for image in inputs.as_subclass(Tensor)]

    def sample(self, image: Tensor, ensemble: Ensemble) -> RunningSummary:
        """One image (4, x, y, z), with the networks as they are."""
        measured = image.cpu().numpy() != 0  # NumPy is several times faster with masks.
        sequences = [name for name, volume in zip(SEQUENCES, measured, strict=True) if volume.any()]
        members, regions = ensemble.members_for(sequences), visible_regions(ensemble.learned_regions(), sequences)
        brain = torch.from_numpy(measured.any(axis=0)).to(image.device)
        samples = RunningSummary(brain, regions, self.sums_entropy, ensemble.fitted)
        image = image[None].contiguous(memory_format=torch.channels_last_3d)[0]
        for index, member in enumerate(members):
            for probabilities, seen in self.augmentation.samples(member, image, index, len(members)):
                samples.add(probabilities, seen)
        return samples
