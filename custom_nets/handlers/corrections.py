"""A label file that someone has edited in the output folder takes the place of the model's labels."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from monai.transforms import Transform

from custom_nets.core.errors import InputError
from custom_nets.core.labels import ET, REGIONS, WT, LabelScheme, scheme_named
from custom_nets.inference.keys import StudyData
from custom_nets.studies.checks.coverage import cut_tumour_reasons
from custom_nets.studies.reading.frame import Frame, regrid
from custom_nets.studies.reading.images import Grid
from custom_nets.studies.reading.label_files import read_labels, values_in
from custom_nets.trust.lesions import describe_lesions

_MODELS_OWN = ("regions", "lesions", "status", "review", "review_reasons")
_MOST_LOST = 0.02


@dataclass(frozen=True, eq=False)
class Correction:
    """``content`` is the file as it was saved, which is kept byte for byte."""

    path: Path
    content: bytes
    labels: np.ndarray
    grid: Grid

    @classmethod
    def read(cls, path: Path) -> Correction:
        try:
            return cls(path, path.read_bytes(), *read_labels(path))
        except InputError as error:
            raise InputError(f"{error}, or delete it to get the model's labels back") from error

    def on(self, grid: Grid, scheme: LabelScheme) -> np.ndarray:
        """Editors may crop the file, or turn its axes."""
        if unknown := values_in(self.labels) - scheme.values:
            raise InputError(f"{self.path} has the label {min(unknown)}; use only {sorted(scheme.values)}")
        labels = regrid(self.labels, self.grid, grid, order=0)
        drawn, kept = (np.count_nonzero(v) * g.spacing.prod() for v, g in ((self.labels, self.grid), (labels, grid)))
        if abs(kept - drawn) > _MOST_LOST * drawn:
            raise InputError(f"{self.path} does not lie on the study's grid; save it with the geometry that it had")
        return labels


class ApplyCorrectiond(Transform):
    """With a ``correction``, remakes ``labels``, ``regions`` and ``result`` from it, and keeps ``model_labels``."""

    def __call__(self, data: StudyData) -> StudyData:
        if "correction" not in data:
            return {**data, "result": data["result"] | {"corrected": False}}
        scan, model, scheme = data["scan"], data["result"], scheme_named(data["label_scheme"])
        labels = data["correction"].on(scan.frame.grid, scheme)
        # Measured on the whole grid: a correction may reach beyond the brain mask.
        whole = Frame.whole(scan.frame.grid)
        regions = scheme.to_regions(whole.crop(labels))
        if regions[WT].any() and not (scan.frame.crop(labels) > 0)[scan.brain].any():
            raise InputError(f"{data['correction'].path} lies outside the brain; save it with the geometry that it had")
        enhancing = regions[ET] if "ET" in data["samples"].regions else None
        reasons = [*scan.review_reasons, *cut_tumour_reasons(scan, scan.frame.crop(labels) > 0)]
        result = {
            "regions": {
                name: _figures(model["regions"][name], each, whole) for name, each in zip(REGIONS, regions, strict=True)
            },
            "lesions": describe_lesions(
                replace(scan, frame=whole, brain=whole.crop(scan.frame.paste(scan.brain))),
                regions[WT],
                whole.crop(scan.frame.paste(data["calibrated_probabilities"][WT])),
                enhancing,
            ),
            # The correction settles the reasons that concern the model's labels, but not those that concern the images.
            "status": "review" if reasons else "ok",
            "review": bool(reasons),
            "review_reasons": reasons,
            "corrected": True,
            "model": {key: model[key] for key in _MODELS_OWN},
        }
        in_frame = scheme.to_regions(scan.frame.crop(labels))
        return {**data, "labels": labels, "regions": in_frame, "model_labels": data["labels"], "result": model | result}


def _figures(models: dict[str, Any], region: np.ndarray, frame: Frame) -> dict[str, Any]:
    """The model's estimates of its own error say nothing of a correction."""
    volume_ml = round(int(np.count_nonzero(region)) * frame.voxel_mm3 / 1000, 3)
    return dict.fromkeys(models) | ({} if models["volume_ml"] is None else {"volume_ml": volume_ml, "review": False})
