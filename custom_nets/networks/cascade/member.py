"""The cascade of Wang et al. 2019: the whole tumour, then the core in its box, then enhancing tumour in the core's."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from custom_nets.core.labels import ET, REGIONS, TC, WT
from custom_nets.core.morphology import Box, bounding_box, dilate, sized_components
from custom_nets.networks.cascade.multi_view import CASCADE_SEQUENCES, MultiView, ViewNet
from custom_nets.networks.member import Member

BOX_MARGIN = 5


class Cascade(Member):
    """Where the authors' clean-up overrules a network, the probability becomes just over or just under one half.

    So the thresholded result is theirs, and what the clean-up changed shows as uncertain.

    Args:
        whole: WNet in each view; ``core`` TNet and ``enhancing`` ENet likewise.
        min_lesion_voxels: a lesion beside the largest must have more.
        most_cores: the number of separate cores to keep; each must exceed a tenth of the largest.
        min_enhancing_voxels: less enhancing tumour than this is erased.
    """

    def __init__(
        self,
        whole: MultiView,
        core: MultiView,
        enhancing: MultiView,
        min_lesion_voxels: int = 2000,
        most_cores: int = 2,
        min_enhancing_voxels: int = 30,
        augmentation: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(CASCADE_SEQUENCES, False, augmentation)
        self.whole, self.core, self.enhancing = whole, core, enhancing
        self.min_lesion_voxels, self.most_cores = min_lesion_voxels, most_cores
        self.min_enhancing_voxels = min_enhancing_voxels

    def __prepare_scriptable__(self) -> None:
        raise NotImplementedError(_NOT_EXPORTABLE)

    def stages(self) -> list[MultiView]:
        return [self.whole, self.core, self.enhancing]

    def trainable_networks(self) -> list[ViewNet]:
        return [view for stage in self.stages() for view in stage.view_nets()]

    def forward(self, image: Tensor) -> Tensor:
        if torch.jit.is_tracing() or torch.compiler.is_exporting():
            raise NotImplementedError(_NOT_EXPORTABLE)
        return torch.stack([self._segment(volume) for volume in self.own_channels(image)])

    def _segment(self, volume: Tensor) -> Tensor:
        brain = (volume != 0).any(0)
        probabilities = volume.new_zeros(len(REGIONS), *brain.shape)

        def found(region: int, box: Box) -> np.ndarray:
            probabilities[region][box] = self.stages()[region](volume[:, *box])[1] * brain[box]
            return (probabilities[region] > 0.5).cpu().numpy()

        def box_around(mask: np.ndarray, otherwise: Box) -> Box:
            return bounding_box(mask, BOX_MARGIN) if mask.any() else otherwise

        brain_box = bounding_box(brain.cpu().numpy())
        whole = found(WT, brain_box)
        core = found(TC, tumour_box := box_around(self._large(_close(whole)), brain_box))
        enhancing = found(ET, box_around(self._largest_cores(_close(core)), tumour_box))
        regions = torch.from_numpy(self._cleaned(whole, core, enhancing)).to(volume.device)
        return torch.where(regions, probabilities.clamp(min=0.51), probabilities.clamp(max=0.49))

    def _cleaned(self, whole: np.ndarray, core: np.ndarray, enhancing: np.ndarray) -> np.ndarray:
        tumour = self._large(_close(whole | core | enhancing))
        whole, core = whole & tumour, _close((core | enhancing) & tumour)
        parts, sizes = sized_components(core, connectivity=2)
        mostly_inside = np.bincount(parts[whole], minlength=len(sizes)) >= sizes / 2
        core = self._largest_cores(core & mostly_inside[parts])
        enhancing = enhancing & core
        return np.stack([whole | core, core, enhancing & (np.count_nonzero(enhancing) >= self.min_enhancing_voxels)])

    def _large(self, mask: np.ndarray) -> np.ndarray:
        parts, sizes = sized_components(mask, connectivity=2)
        return mask & ((sizes > self.min_lesion_voxels) | (sizes == sizes.max()))[parts]

    def _largest_cores(self, mask: np.ndarray) -> np.ndarray:
        parts, sizes = sized_components(mask, connectivity=2)
        rank = np.argsort(np.argsort(-sizes, kind="stable"))
        return mask & ((rank < self.most_cores) & (sizes * 10 > sizes.max()))[parts]


_NOT_EXPORTABLE = "the cascade cannot be exported, since its boxes depend on the image; export AU-Net members only"


def _close(mask: np.ndarray) -> np.ndarray:
    return ~dilate(~dilate(np.pad(mask, 1)))[1:-1, 1:-1, 1:-1]
