"""From probabilities to ``regions``: nested boolean masks (3, x, y, z) in the scan's frame."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from monai.transforms import Transform
from scipy.special import expit, logit

from custom_nets.metrics.lesions import components
from custom_nets.options import amount, switch
from custom_nets.studies.frame import bounding_box
from custom_nets.studies.labels import ET, TC, WT
from custom_nets.uncertainty.consensus import nested

Data = dict[Hashable, Any]


@dataclass(frozen=True)
class Thresholds:
    """The defaults are for weights that have had none fitted. BraTS does not count lesions of up to 50 mm3."""

    min_lesion_mm3: float = 50
    min_enhancing_mm3: float = 0
    all_core_if_none: bool = False
    min_lesion_confidence: float = 0

    def overridden(self, **options: Any) -> "Thresholds":
        checks: dict[str, Any] = {"all_core_if_none": switch}
        given = {name: value for name, value in options.items() if value is not None}
        return replace(self, **{name: checks.get(name, amount)(value, f"--{name}") for name, value in given.items()})


def thresholds_of(fitted: Mapping[str, Any], **options: Any) -> Thresholds:
    """Those fitted to the weights, except where an option is given."""
    return Thresholds(**fitted.get("thresholds", {})).overridden(**options)


class ThresholdRegionsd(Transform):
    """Each region is where its ``probabilities`` exceed one half, and where the next region is."""

    def __call__(self, data: Mapping[Hashable, Any]) -> Data:
        return {**data, "regions": nested(data["probabilities"] > 0.5)}


class RegionRuled(Transform):
    """A rule that changes ``regions``."""

    def apply(self, regions: np.ndarray, voxel_mm3: float) -> None:
        """In place."""
        raise NotImplementedError

    def __call__(self, data: Mapping[Hashable, Any]) -> Data:
        regions = data["regions"].copy()
        if regions[WT].any():
            self.apply(regions[:, *bounding_box(regions[WT])], data["scan"].frame.voxel_mm3)
        return {**data, "regions": regions}


class DropSmallLesionsd(RegionRuled):
    """Removes each 26-connected part of the tumour that is smaller than ``min_mm3``."""

    def __init__(self, min_mm3: float) -> None:
        self.min_mm3 = min_mm3

    def apply(self, regions: np.ndarray, voxel_mm3: float) -> None:
        if self.min_mm3:
            lesions, _ = components(regions[WT])
            regions &= (np.bincount(lesions.ravel()) * voxel_mm3 >= self.min_mm3)[lesions]


class DropDoubtfulLesionsd(Transform):
    """Removes each part of the tumour whose mean uncalibrated probability is below ``min_confidence``.

    The largest part stays, and so does the most confident: a faint tumour must not turn into none.
    """

    def __init__(self, min_confidence: float) -> None:
        self.min_confidence = min_confidence

    def __call__(self, data: Mapping[Hashable, Any]) -> Data:
        regions = data["regions"].copy()
        if self.min_confidence and regions[WT].any():
            box = bounding_box(regions[WT])
            lesions, inside = components(regions[WT][box])[0], regions[WT][box]
            sizes, probabilities = np.bincount(lesions[inside]), data["probabilities"][WT][box][inside]
            if calibration := data.get("calibration"):
                # The threshold was chosen before the temperatures, which must change no label.
                probabilities = expit(logit(probabilities) * calibration.temperatures[WT])
            confidences = np.bincount(lesions[inside], probabilities) / np.maximum(sizes, 1)
            kept = (confidences >= min(self.min_confidence, confidences.max())) | (sizes == sizes.max())
            regions[:, *box] &= kept[lesions]
        return {**data, "regions": regions}


class SmallEnhancingToNecrosisd(RegionRuled):
    """The AU-Net paper's first rule: less than ``min_mm3`` of enhancing tumour in all is relabelled as necrosis."""

    def __init__(self, min_mm3: float) -> None:
        self.min_mm3 = min_mm3

    def apply(self, regions: np.ndarray, voxel_mm3: float) -> None:
        if np.count_nonzero(regions[ET]) * voxel_mm3 < self.min_mm3:
            regions[ET] = False


class AllCoreIfNoned(RegionRuled):
    """The AU-Net paper's second rule: a tumour in which no core was found is all core."""

    def __init__(self, enabled: bool) -> None:
        self.enabled = enabled

    def apply(self, regions: np.ndarray, voxel_mm3: float) -> None:
        if self.enabled and not regions[TC].any():
            regions[TC] = regions[WT]
