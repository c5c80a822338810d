"""The calibrations in a weights file, and which of them holds for a study."""

from collections.abc import Mapping
from dataclasses import asdict
from math import log
from typing import Any

from monai.transforms import Transform

from custom_nets.inference.keys import StudyData
from custom_nets.inference.postprocessing import Thresholds
from custom_nets.trust.calibration.model import Calibration, LogLinear

_ONLY_FOR_MONTE_CARLO, _ONLY_FOR_A_CRF = ("tta_draws", "tta_augmentation"), ("crf_weight", "crf_contrast")


def calibration_settings(sampling: Mapping[str, Any], thresholds: Thresholds) -> dict[str, Any]:
    """The options that shape a result, without those that have no effect beside the others."""
    settings = {name: value.lower() if isinstance(value, str) else value for name, value in sampling.items()}
    idle = _ONLY_FOR_MONTE_CARLO * (settings["tta"] != "monte_carlo") + _ONLY_FOR_A_CRF * (settings["crf"] == "none")
    return {name: value for name, value in settings.items() if name not in idle} | asdict(thresholds)


def stored_calibrations(fitted: Mapping[str, Any]) -> list[Calibration]:
    """Oldest first."""
    if isinstance(stored := fitted.get("calibrations", []), dict):
        return [_from_format_1(key, each, Thresholds(**fitted["thresholds"])) for key, each in stored.items()]
    return [
        Calibration(**each | {name: LogLinear(**each[name]) for name in ("error", "half_width")}) for each in stored
    ]


def _from_format_1(key: str, stored: Mapping[str, Any], thresholds: Thresholds) -> Calibration:
    """It recorded neither the slice thickness nor the options' values, so it holds for thin slices and the defaults."""
    sequences, tta, fusion, crf = key.split()
    sampling = {"tta": tta, "tta_draws": 20, "tta_augmentation": None, "fusion": fusion, "crf": crf}
    settings = calibration_settings(sampling | dict.fromkeys(_ONLY_FOR_A_CRF, 1.0), thresholds)
    slopes = {
        name: [slope] * 3 for name, slope in zip(("expected_error", "sample_error"), stored["slopes"], strict=True)
    }
    half_width = LogLinear([log(stored["interval_factor"] or 1e-9)] * 3, {"expected_error": [1.5] * 3})
    error = LogLinear(stored["intercepts"], slopes)
    return Calibration(settings, [sequences], 2.0, stored["temperatures"], error, half_width, stored["cases"])


class FindCalibrationd(Transform):
    """Makes ``calibration``: the newest of the weights' that holds for these settings and this study, if any does."""

    def __init__(self, sampling: Mapping[str, Any], thresholds: Thresholds) -> None:
        self.settings = calibration_settings(sampling, thresholds)

    def __call__(self, data: StudyData) -> StudyData:
        own = [each for each in stored_calibrations(data["samples"].fitted) if each.settings == self.settings]
        holding = (each for each in reversed(own) if each.covers(data["scan"].images, data["scan"].slice_mm))
        return {**data, "calibration": next(holding, None)}
