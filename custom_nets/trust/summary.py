"""A study's summary: its volumes, how far to trust them, and whether to review it."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from monai.transforms import Transform

from custom_nets.core.labels import ET, REGION_NAMES, REGIONS, WT
from custom_nets.core.options import amount
from custom_nets.inference.keys import StudyData
from custom_nets.studies.checks.coverage import cut_tumour_reasons
from custom_nets.trust.lesions import describe_lesions
from custom_nets.trust.signs import read_signs
from custom_nets.trust.uncertainty import volume_variation
from custom_nets.trust.verdict import judge_regions

_WITHOUT_T1C = "without T1c, enhancing tumour cannot be measured and the core is unreliable"
_FIGURES = ("volume_ml", "volume_interval_ml", "estimated_dice", "vvc", "review")


class AssessStudyd(Transform):
    """Makes ``result``. Its ``status`` is ``ok``, ``review``, or ``unassessed`` where no calibration holds.

    Args:
        review_below: the estimated Dice under which a region is to be reviewed. The whole tumour is held to more.
    """

    def __init__(self, review_below: float) -> None:
        self.review_below = amount(review_below, "--review_below")

    def __call__(self, data: StudyData) -> StudyData:
        scan, samples, calibration = data["scan"], data["samples"], data["calibration"]
        volumes = np.array(list(map(np.count_nonzero, data["regions"]))) * scan.frame.voxel_mm3 / 1000
        verdicts, sample_volumes = (
            judge_regions(read_signs(data), volumes, calibration, self.review_below),
            samples.volumes(),
        )
        # These put every region in question.
        general = [*scan.review_reasons, *cut_tumour_reasons(scan, data["regions"][WT])]
        unassessed = [name for name in samples.regions if not calibration or name not in calibration.regions]
        reasons = general + [_WITHOUT_T1C] * ("T1c" not in scan.images)
        regions: dict[str, dict[str, Any]] = {name: dict.fromkeys(_FIGURES) for name in REGIONS}
        for index, (name, verdict) in enumerate(zip(samples.regions, verdicts, strict=False)):
            variation, unreliable = (
                volume_variation(sample_volumes[:, index]),
                name == "TC" and "T1c" not in scan.images,
            )
            regions[name] = {
                "volume_ml": round(float(volumes[index]), 3),
                "volume_interval_ml": None
                if np.isnan(verdict.interval_ml).any()
                else verdict.interval_ml.round(3).tolist(),
                "estimated_dice": None if np.isnan(verdict.estimated_dice) else round(float(verdict.estimated_dice), 3),
                "vvc": variation and round(variation, 4),
                "review": bool(general or verdict.reasons or name in unassessed or unreliable),
            }
            reasons += verdict.reasons * verdict.marks_study
        reasons += _calibration_reasons(data, unassessed)
        result = {
            "case": scan.study.case,
            "regions": regions,
            "lesions": describe_lesions(
                scan,
                data["regions"][WT],
                data["calibrated_probabilities"][WT],
                data["regions"][ET] if "ET" in samples.regions else None,
            ),
            "status": "unassessed" if unassessed else "review" if reasons else "ok",
            "review": bool(reasons),
            "review_reasons": reasons,
            "calibrated": calibration is not None,
            "sequences": list(scan.images),
            "slice_mm": round(scan.slice_mm, 2),
            "samples": len(samples),
            **({"raw": data["preparation"]} if "preparation" in data else {}),
            "label_scheme": data["label_scheme"],
        }
        return {**data, "result": result}


def _calibration_reasons(data: StudyData, unassessed: list[str]) -> Iterator[str]:
    if unassessed:
        study = f"{','.join(data['scan'].images)} at {data['scan'].slice_mm:.1f} mm"
        lacking = f"the {REGION_NAMES[unassessed[0]]}" if data["calibration"] else f"{study} with these settings"
        yield f"not assessed: the weights have no calibration for {lacking}; make one with gliomaseg calibrate"
