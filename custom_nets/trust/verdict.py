"""A study's summary: its volumes, how far to trust them, and whether to review it.

All of it is computed here and not in handlers, because MONAI Label runs no handlers.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from monai.transforms import Transform

from custom_nets.core.labels import REGION_NAMES, REGIONS, WT
from custom_nets.inference.keys import StudyData
from custom_nets.studies.reading.scan import Scan
from custom_nets.trust.calibration.model import error_signs
from custom_nets.trust.lesions import describe_lesions
from custom_nets.trust.uncertainty import volume_variation

_FIGURES = ("volume_ml", "volume_interval_ml", "estimated_dice", "vvc")


class AssessStudyd(Transform):
    """Makes ``result``: each region's volume and how far to trust it, the lesions, and any reasons for review.

    Args:
        review_below: the estimated Dice under which a region makes its study one to review.
    """

    def __init__(self, review_below: float) -> None:
        self.review_below = review_below

    def __call__(self, data: StudyData) -> StudyData:
        scan, regions = data["scan"], _region_figures(data)
        reasons = [*scan.review_reasons, *self._reasons(scan, regions)]
        result = {
            "case": scan.study.case,
            "regions": regions,
            "lesions": describe_lesions(scan, data["regions"][WT], data["calibrated_probabilities"][WT]),
            "review": bool(reasons),
            "review_reasons": reasons,
            "calibrated": data["calibration"] is not None,
            "sequences": list(scan.images),
            "samples": len(data["samples"]),
            **({"raw": data["preparation"]} if "preparation" in data else {}),
            "label_scheme": data["label_scheme"],
        }
        return {**data, "result": result}

    def _reasons(self, scan: Scan, regions: dict[str, dict[str, Any]]) -> Iterator[str]:
        if "T1c" not in scan.images:
            yield "without T1c, enhancing tumour cannot be measured and the core is unreliable"
        if not regions["WT"]["volume_ml"]:
            yield "no tumour was found"
        for name, figures in regions.items():
            if figures["estimated_dice"] is not None and figures["estimated_dice"] < self.review_below:
                yield f"the {REGION_NAMES[name]} is doubtful (estimated Dice {figures['estimated_dice']:.2f})"


def _region_figures(data: StudyData) -> dict[str, dict[str, Any]]:
    scan, calibration, samples = data["scan"], data["calibration"], data["samples"].volumes()
    volumes = np.array(list(map(np.count_nonzero, data["regions"]))) * scan.frame.voxel_mm3 / 1000
    figures: dict[str, dict[str, Any]] = {name: dict.fromkeys(_FIGURES) for name in REGIONS}
    signs = error_signs(data["samples"], data["fused"])
    for index, name in enumerate(data["samples"].regions):
        variation = volume_variation(samples[:, index])
        figures[name] |= {"volume_ml": round(float(volumes[index]), 3), "vvc": variation and round(variation, 4)}
        if calibration:
            figures[name] |= {
                "volume_interval_ml": calibration.volume_intervals(volumes, signs)[index].round(3).tolist(),
                "estimated_dice": round(float(calibration.estimated_dice(signs)[index]), 3),
            }
    return figures


def trust_score(result: Mapping[str, Any]) -> float:
    """For ranking studies by their summaries: the worst region's estimated Dice, less 1 if marked for review.

    Where the weights are not calibrated, 1 - VVC stands in for the estimate.
    """
    regions = result["regions"].values()
    scores = [each["estimated_dice"] if result["calibrated"] else 1 - min(each["vvc"] or 0, 1) for each in regions]
    return min(score for score in scores if score is not None) - result["review"]
