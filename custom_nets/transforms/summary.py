"""What is said of a study: its probabilities, its uncertainty maps and its summary.

All of it is computed here and not in handlers, because MONAI Label runs no handlers.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from monai.transforms import Transform
from nibabel.affines import apply_affine
from scipy import ndimage

from custom_nets.metrics.lesions import components
from custom_nets.options import choice
from custom_nets.studies.frame import bounding_box
from custom_nets.studies.labels import ET, REGION_NAMES, REGIONS, WT, scheme_named
from custom_nets.studies.scan import Scan
from custom_nets.uncertainty.calibration import calibration_key, doubts, stored_calibration
from custom_nets.uncertainty.consensus import Consensus
from custom_nets.uncertainty.measures import MEASURES, volume_variation

Data = dict[Hashable, Any]
_FIGURES = ("volume_ml", "volume_interval_ml", "estimated_dice", "vvc")


def measurable_regions(scan: Scan) -> tuple[str, ...]:
    """Enhancement is defined by T1c; without it there is nothing to measure."""
    return REGIONS if "T1c" in scan.images else REGIONS[:ET]


class FuseSamplesd(Transform):
    """From the :class:`Consensus` in ``pred`` to ``probabilities`` (3, x, y, z) and ``uncertainty`` by measure.

    Args:
        fusion: ``"mean"`` of the probabilities (the AU-Net paper) or the share of ``"vote"`` (the cascade paper).
        sampling: names the weights' calibration to apply, if they have it; ``None`` for raw probabilities.
    """

    def __init__(self, fusion: str, measures: Sequence[str], sampling: str | None = None) -> None:
        self.fuse = choice({"mean": Consensus.mean_probability, "vote": Consensus.vote_share}, fusion, "--fusion")
        self.measures = {name: choice(MEASURES, name, "--uncertainty") for name in measures}
        self.sampling = sampling

    def __call__(self, data: Mapping[Hashable, Any]) -> Data:
        scan, consensus, raw = data["scan"], data["pred"], self.fuse(data["pred"])
        lowest, highest = raw.aminmax()
        if not 0 <= lowest <= highest <= 1:
            raise scan.study.error("a member returned values that are not probabilities; check the weights")
        calibration = (
            stored_calibration(consensus.fitted, calibration_key(scan.images, self.sampling)) if self.sampling else None
        )
        fused: Data = {"consensus": consensus, "calibration": calibration, "doubts": doubts(consensus, raw)}
        probabilities = calibration.probabilities(raw) if calibration else raw
        maps = {name: measure(consensus, probabilities) for name, measure in self.measures.items()}
        for volumes in (probabilities, *maps.values()):
            volumes[len(measurable_regions(scan)) :] = 0
        return {**data, **fused, "probabilities": probabilities, "uncertainty": maps}


class SummariseStudyd(Transform):
    """Makes ``result``: each region's volume and how far to trust it, the lesions, and any reasons for review.

    Whatever an earlier step has left in the dict ``record`` goes in too.

    Args:
        review_below: the estimated Dice under which a region makes its study one to review.
    """

    def __init__(self, review_below: float) -> None:
        self.review_below = review_below

    def __call__(self, data: Mapping[Hashable, Any]) -> Data:
        scan, regions = data["scan"], _region_figures(data)
        reasons = [*scan.doubts, *self._reasons(scan, regions)]
        result = {
            "case": scan.study.case,
            "regions": regions,
            "lesions": _lesions(scan, data["regions"][WT], data["probabilities"][WT]),
            "review": bool(reasons),
            "review_reasons": reasons,
            "calibrated": data["calibration"] is not None,
            "sequences": list(scan.images),
            "samples": len(data["consensus"]),
            **data.get("record", {}),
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


def _region_figures(data: Mapping[Hashable, Any]) -> dict[str, dict[str, Any]]:
    scan, calibration, samples = data["scan"], data["calibration"], data["consensus"].volumes()
    volumes = np.array(list(map(np.count_nonzero, data["regions"]))) * scan.frame.voxel_mm3 / 1000
    figures: dict[str, dict[str, Any]] = {name: dict.fromkeys(_FIGURES) for name in REGIONS}
    for index, name in enumerate(measurable_regions(scan)):
        variation = volume_variation(samples[:, index])
        figures[name] |= {"volume_ml": round(float(volumes[index]), 3), "vvc": variation and round(variation, 4)}
        if calibration:
            figures[name] |= {
                "volume_interval_ml": calibration.volume_intervals(volumes, data["doubts"])[index].round(3).tolist(),
                "estimated_dice": round(float(calibration.estimated_dice(data["doubts"])[index]), 3),
            }
    return figures


def _lesions(scan: Scan, tumour: np.ndarray, probability: np.ndarray) -> list[dict[str, Any]]:
    """The tumour's separate parts, largest first. A part's confidence is its voxels' mean probability."""
    box = bounding_box(tumour)
    numbers, lesions = components(tumour[box])[0], []
    for number, part in enumerate(ndimage.find_objects(numbers) if numbers.size else [], start=1):
        inside = numbers[part] == number
        centre = [axis.mean() + a.start + b.start for axis, a, b in zip(inside.nonzero(), box, part, strict=True)]
        lesions.append(
            {
                "volume_ml": round(int(np.count_nonzero(inside)) * scan.frame.voxel_mm3 / 1000, 3),
                "confidence": round(float(probability[box][part][inside].mean()), 3),
                "centre_ras_mm": apply_affine(scan.frame.affine, centre).round(1).tolist(),
            }
        )
    return sorted(lesions, key=lambda lesion: -lesion["volume_ml"])


class ToLabelMapd(Transform):
    """Makes ``pred``: ``regions`` as uint8 labels (x, y, z) on the study's own grid."""

    def __init__(self, label_scheme: str) -> None:
        self.scheme = scheme_named(label_scheme)

    def __call__(self, data: Mapping[Hashable, Any]) -> Data:
        labels = data["scan"].frame.paste(self.scheme.to_labels(data["regions"]))
        return {**data, "pred": labels, "result": {**data["result"], "label_scheme": self.scheme.name}}
