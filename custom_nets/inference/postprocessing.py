"""From probabilities to nested regions, and from those to a label map."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from monai.transforms import Transform

from custom_nets.core.errors import InputError
from custom_nets.core.labels import ET, REGIONS, TC, WT, nest, scheme_named
from custom_nets.core.morphology import bounding_box, sized_components
from custom_nets.core.options import amount, switch
from custom_nets.inference.keys import StudyData
from custom_nets.networks import Ensemble


@dataclass(frozen=True)
class Thresholds:
    """The post-processing rules. The defaults are for weights that have had none fitted.

    Attributes:
        min_lesion_mm3: smaller 26-connected parts of the tumour are removed. BraTS does not count those of up to 50.
        min_lesion_confidence: so are parts with a lower mean probability, except the largest and the most confident:
            a faint tumour must not turn into none.
        min_core_part_mm3: smaller parts of the core become oedema, except the largest.
        min_enhancing_part_mm3: smaller parts of the enhancing tumour become necrosis, except the largest.
        min_enhancing_mm3: less enhancing tumour than this in all becomes necrosis (the AU-Net paper's first rule).
        all_core_if_none: a tumour without a core is all core (its second rule).
        min_core_share: for that rule, a core counts as none if it is at most this share of the tumour and hardly
            enhances. Otherwise a speck would switch the rule off.
    """

    min_lesion_mm3: float = 50
    min_enhancing_mm3: float = 0
    all_core_if_none: bool = False
    min_lesion_confidence: float = 0
    min_core_part_mm3: float = 0
    min_enhancing_part_mm3: float = 0
    min_core_share: float = 0


_HARDLY_ENHANCING_MM3 = 500


def choose_thresholds(ensemble: Ensemble, **options: Any) -> Thresholds:
    """Those fitted to the weights, except where an option is given."""
    checks: Mapping[str, Any] = {"all_core_if_none": switch}
    given = {name: checks.get(name, amount)(value, f"--{name}") for name, value in options.items() if value is not None}
    return Thresholds(**ensemble.fitted.get("thresholds", {}) | given)


class Postprocessor:
    """Applies any :class:`Thresholds` to one study. Candidates share the steps that they have in common.

    Args:
        probabilities: (3, x, y, z), of which only the first ``measured`` regions may be set.
    """

    def __init__(self, probabilities: np.ndarray, voxel_mm3: float, measured: int = len(REGIONS)) -> None:
        self.found, self.voxel_mm3, self.measured = nest(probabilities > 0.5), voxel_mm3, measured
        self.box = bounding_box(self.found[WT])
        self._probability = probabilities[WT][self.box]
        self._parts: dict[tuple[int, int], tuple[np.ndarray, np.ndarray]] = {}

    def __call__(self, thresholds: Thresholds) -> np.ndarray:
        """Nested boolean regions (3, x, y, z)."""
        whole = self.found.copy()
        if not (regions := whole[:, *self.box]).size:
            return whole
        regions &= self._confident_lesions(regions, thresholds)
        for region, least_mm3 in ((TC, thresholds.min_core_part_mm3), (ET, thresholds.min_enhancing_part_mm3)):
            if least_mm3:
                parts, sizes = self._components(regions, region)
                regions[region:] &= ((sizes * self.voxel_mm3 >= least_mm3) | (sizes == sizes.max()))[parts]
        tumour_mm3, core_mm3, enhancing_mm3 = (np.count_nonzero(region) * self.voxel_mm3 for region in regions)
        if enhancing_mm3 < thresholds.min_enhancing_mm3:
            regions[ET] = False
        no_core = core_mm3 <= thresholds.min_core_share * tumour_mm3 and enhancing_mm3 < _HARDLY_ENHANCING_MM3
        if thresholds.all_core_if_none and no_core and self.measured > TC:
            regions[TC] = regions[WT]
        return whole

    def _components(self, regions: np.ndarray, region: int) -> tuple[np.ndarray, np.ndarray]:
        if (key := (region, hash(np.packbits(regions[region]).tobytes()))) not in self._parts:
            self._parts[key] = sized_components(regions[region])
        return self._parts[key]

    def _confident_lesions(self, regions: np.ndarray, thresholds: Thresholds) -> np.ndarray:
        (lesions, sizes), tumour = self._components(regions, WT), regions[WT]
        large = sizes * self.voxel_mm3 >= thresholds.min_lesion_mm3
        confidences = np.bincount(lesions[tumour], self._probability[tumour], len(sizes)) / np.maximum(sizes, 1) * large
        confident = confidences >= min(thresholds.min_lesion_confidence, confidences.max())
        return (large & (confident | (sizes == sizes.max())))[lesions]


class PostprocessRegionsd(Transform):
    """Makes ``regions``: where ``probabilities`` exceed one half, after the rules of :class:`Thresholds`."""

    def __init__(self, thresholds: Thresholds) -> None:
        self.thresholds = thresholds

    def __call__(self, data: StudyData) -> StudyData:
        voxel_mm3, measured = data["scan"].frame.voxel_mm3, len(data["samples"].regions)
        postprocess = Postprocessor(np.asarray(data["probabilities"]), voxel_mm3, measured)
        return {**data, "regions": postprocess(self.thresholds)}


class ToLabelMapd(Transform):
    """Makes ``labels`` from ``regions``."""

    def __init__(self, label_scheme: str) -> None:
        self.scheme = scheme_named(label_scheme)
        if self.scheme.regions != REGIONS:
            raise InputError(f"{self.scheme.name} is for reading masks; in a result, every label but 0 is whole tumour")

    def __call__(self, data: StudyData) -> StudyData:
        labels = data["scan"].frame.paste(self.scheme.to_labels(data["regions"]))
        return {**data, "labels": labels, "label_scheme": self.scheme.name}
