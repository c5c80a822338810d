"""What a calibrated ensemble can say beyond its raw probabilities. ``custom_nets.calibrating`` fits it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from monai.transforms import Transform
from torch import Tensor

from custom_nets.inference.keys import StudyData
from custom_nets.inference.running_summary import RunningSummary

# Errors are modelled on a log scale; this keeps a perfect score from being infinitely far off.
ERROR_FLOOR = 0.02
# Added to every volume, so that a tiny or empty region still gets an interval of some width.
VOLUME_FLOOR_ML = 0.5
_EMPTY_REGION_VOXELS = 50


def error_signs(samples: RunningSummary, mean_probability: Tensor) -> np.ndarray:
    """(3, 2): for each region, two logs of an error 1 - Dice that need no truth.

    The first is the error to be expected if the probabilities were right; the second, the samples' mean error
    against their own samples.
    """
    probabilities = mean_probability.cpu().numpy()
    regions = (probabilities > 0.5) & samples.brain
    expected = []
    for probability in probabilities:
        possible = probability[(probability > 0.02) & samples.brain]
        found = possible[possible > 0.5]
        expected.append((2 * found.sum() + _EMPTY_REGION_VOXELS) / (len(found) + possible.sum() + _EMPTY_REGION_VOXELS))
    errors = 1 - np.column_stack([expected, samples.sample_dice(regions).mean(axis=0)])
    return np.log(errors + ERROR_FLOOR)


@dataclass(frozen=True)
class Calibration:
    """
    Attributes:
        temperatures: each region's divisor of the logit. It changes no label.
        intercepts: for each region, with ``slopes`` for the two ``signs``: a linear model of the log error.
        interval_factor: a 90% interval's half-width in log volume, for each unit of ``interval_scale``.
        cases: the number that it was fitted on.
    """

    temperatures: Sequence[float]
    intercepts: Sequence[float]
    slopes: Sequence[float]
    interval_factor: float
    cases: int

    def probabilities(self, raw: Tensor) -> Tensor:
        """(3, x, y, z)."""
        return raw.logit().div_(torch.tensor(self.temperatures, device=raw.device)[:, None, None, None]).sigmoid_()

    def estimated_dice(self, signs: np.ndarray) -> np.ndarray:
        """(..., 3) from (..., 3, 2)."""
        return np.clip(1 + ERROR_FLOOR - np.exp(signs @ self.slopes + self.intercepts), 0, 1)

    def volume_intervals(self, volumes_ml: np.ndarray, signs: np.ndarray) -> np.ndarray:
        """(..., 3, 2) from (..., 3) and (..., 3, 2)."""
        half_width = self.interval_factor * interval_scale(signs)
        low, high = ((volumes_ml + VOLUME_FLOOR_ML) * np.exp(side * half_width) - VOLUME_FLOOR_ML for side in (-1, 1))
        # No region can be larger than the one that holds it.
        return np.stack([np.maximum(low, 0), np.minimum.accumulate(high, axis=-1)], axis=-1)


def interval_scale(signs: np.ndarray) -> np.ndarray:
    """(..., 3): the expected error to the power 1.5, since errors of volume grow faster than those of overlap."""
    return np.exp(1.5 * signs[..., 0])


def calibration_key(sequences: Iterable[str], sampling: str) -> str:
    """A calibration holds only for the sequences, and the augmentation, fusion and CRF, that it was fitted with."""
    return f"{','.join(sequences)} {sampling}"


class ApplyCalibrationd(Transform):
    """Makes ``calibration``: the weights' own for the study's sequences and this ``sampling``, if they have one."""

    def __init__(self, sampling: Mapping[str, str]) -> None:
        self.sampling = " ".join(map(str, sampling.values())).lower()

    def __call__(self, data: StudyData) -> StudyData:
        stored = data["samples"].fitted.get("calibrations", {}).get(calibration_key(data["scan"].images, self.sampling))
        return {**data, "calibration": Calibration(**stored) if stored else None}
