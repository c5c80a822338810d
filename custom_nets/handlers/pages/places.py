"""The places in a study that a reviewer should look at. Each is a change to the viewer's state."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from custom_nets.core.labels import REGION_NAMES, WT
from custom_nets.core.morphology import bounding_box, components, dilate, neighbourhood
from custom_nets.handlers.pages.display import Display, Voxel
from custom_nets.inference.keys import StudyData

# Every outline has an uncertain rim, which says nothing of tumour that was missed.
RIM_MM = 4
UNCERTAIN_FROM, LARGE_AREA_ML = 50, 0.5
_SEARCH_STEP_MM, _PLACE_WIDTH_MM = 2, 10
_BEST_SEQUENCES = {"TC": "T1c", "ET": "T1c"}


class Places:
    """Searches on voxels of about 2 mm, which is exact enough and eight times as fast."""

    def __init__(self, data: StudyData, display: Display) -> None:
        self.display, self.scan, self.tumour = display, data["scan"], data["regions"][WT]
        self.step = np.maximum(np.rint(_SEARCH_STEP_MM / self.scan.frame.spacing), 1).astype(int)
        self.spacing = self.scan.frame.spacing * self.step
        self.regions = dict(zip(REGION_NAMES, self._thin(data["regions"]), strict=True))
        self.uncertainty = dict(zip(REGION_NAMES, self._thin(display.region_uncertainty), strict=True))

    def describe(self, result: Mapping[str, Any]) -> dict[str, Any]:
        """``opening`` is the worst place of the first region that needs review, or else of the whole tumour."""
        reasons = result["review_reasons"]
        return {
            "opening": self._find_most_uncertain(_find_region(" ".join(reasons)) or "WT"),
            "reasons": list(map(self._follow_reason, reasons)),
            "lesions": self._find_lesions([lesion["centre_ras_mm"] for lesion in result["lesions"]]),
            "uncertain_areas": self._find_uncertain_areas(),
        }

    def _thin(self, volumes: np.ndarray) -> np.ndarray:
        x, y, z = self.step
        return volumes[..., ::x, ::y, ::z]

    def _locate(self, thinned_index: Any) -> Voxel:
        return self.display.locate(self.step * thinned_index)

    def _find_most_uncertain(self, region: str, outside: bool = False) -> Voxel:
        uncertainty = self.uncertainty[region] * ~(self.regions[region] & outside)
        nearby = ndimage.uniform_filter(uncertainty, np.ceil(_PLACE_WIDTH_MM / self.spacing).astype(int)) * uncertainty
        if nearby.max() > 0:
            return self._locate(np.unravel_index(nearby.argmax(), nearby.shape))
        if region != "WT":
            return self._find_most_uncertain("WT")
        return self._find_middle(self.tumour if self.tumour.any() else self.scan.brain)

    def _find_middle(self, mask: np.ndarray) -> Voxel:
        thinned = self._thin(mask)
        if thinned.any():
            return self._locate(_pick_central(np.argwhere(thinned)))
        return self.display.locate(_pick_central(np.argwhere(mask)))

    def _follow_reason(self, reason: str) -> dict[str, Any]:
        """A reason is a sentence, which names the region or the sequences that it is about."""
        images, region = self.scan.images, _find_region(reason)
        named = {name for name in re.findall(r"\w+", reason) if name in images}
        if about_alignment := bool(re.search("regist|same anatomy", reason)):
            named.discard(self.scan.study.reference)
        sequence = next(iter(named)) if len(named) == 1 else _BEST_SEQUENCES.get(region or "", "all")
        about_brain = "brain" in reason and not region
        if (suspect := self._mark_suspect(reason, sequence)).any():
            at = self._find_middle(suspect)
        elif region or not (named or about_brain):
            at = self._find_most_uncertain(region or "WT", outside="outside" in reason)
        else:
            at = self._find_middle(self.scan.brain)
        place = {"at": at, "sequence": sequence if sequence in images else "all", "edges": about_alignment}
        return place | ({"brain": True} if about_brain else {})

    def _mark_suspect(self, reason: str, sequence: str) -> np.ndarray:
        """The voxels that a reason points to, if it points to any."""
        if "covers only" in reason and sequence in self.scan.images:
            return self.scan.brain & (self.scan.images[sequence] == 0)
        if "cuts the tumour" in reason:
            return self.tumour & np.pad(np.zeros_like(self.tumour[1:-1, 1:-1, 1:-1]), 1, constant_values=True)
        if "at the surface" in reason:
            return self.tumour & dilate(~self.scan.brain)
        return np.zeros(0, bool)

    def _find_lesions(self, centres_ras_mm: list[list[float]]) -> list[Voxel | None]:
        """A voxel of each lesion, since the centre of a curved one lies outside it; none if it is beyond the scan."""
        if not self.tumour.any():
            return [None] * len(centres_ras_mm)
        box = bounding_box(self.tumour)
        parts = [part + [axis.start for axis in box] for part in _list_parts(self.tumour[box])]
        centres = apply_affine(self.scan.frame.affine, [part.mean(axis=0) for part in parts])
        return [
            self.display.locate(_pick_central(parts[gaps.argmin()])) if gaps.min() < _PLACE_WIDTH_MM else None
            for gaps in (np.linalg.norm(centres - centre, axis=1) for centre in centres_ras_mm)
        ]

    def _find_uncertain_areas(self) -> list[dict[str, Any]]:
        """Those outside the mask, largest first."""
        rim = neighbourhood(self.regions["WT"], tuple(self.spacing), RIM_MM)
        parts = _list_parts((self.uncertainty["WT"] >= UNCERTAIN_FROM / 100) & ~rim)
        return [
            {"volume_ml": volume_ml, "at": self._locate(_pick_central(part))}
            for part in sorted(parts, key=len, reverse=True)
            if (volume_ml := len(part) * self.spacing.prod() / 1000) >= LARGE_AREA_ML
        ]


def _find_region(text: str) -> str | None:
    """The first that ``text`` names."""
    named = [(text.index(name), region) for region, name in REGION_NAMES.items() if name in text]
    return min(named)[1] if named else None


def _list_parts(mask: np.ndarray) -> list[np.ndarray]:
    """The indices (n, 3) of each connected part."""
    flat = np.flatnonzero(mask)
    indices, numbers = np.column_stack(np.unravel_index(flat, mask.shape)), components(mask)[0].ravel()[flat]
    return np.split(indices[numbers.argsort(kind="stable")], np.bincount(numbers).cumsum()[:-1])[1:]


def _pick_central(indices: np.ndarray) -> np.ndarray:
    return indices[np.argmin(sum(np.square(axis - axis.mean()) for axis in indices.T))]
