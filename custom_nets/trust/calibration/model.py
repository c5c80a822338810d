"""What a calibrated ensemble can say beyond its raw probabilities."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from custom_nets.core.labels import REGIONS, TC, WT
from custom_nets.trust.signs import ERROR_FLOOR, Signs

# Added to every volume, so that a tiny or empty region still gets an interval of some width.
VOLUME_FLOOR_ML = 0.5
_THICKNESS_TOLERANCE = 1.15


@dataclass(frozen=True)
class LogLinear:
    """exp(intercept + Σ slope · sign), with an intercept and a slope for each region."""

    intercepts: Sequence[float]
    slopes: Mapping[str, Sequence[float]]

    def __call__(self, signs: Signs) -> np.ndarray:
        return np.exp(sum((signs[name] * slope for name, slope in self.slopes.items()), np.array(self.intercepts)))


@dataclass(frozen=True)
class Calibration:
    """
    Attributes:
        settings: the sampling and the post-processing that it was fitted with, and holds for.
        sequence_sets, thickest_mm: likewise the sets of sequences, as in ``"T1c,FLAIR"``, and the thickest slices.
        temperatures: each region's divisor of the logit. It changes no label.
        error: the expected 1 - Dice, plus ``ERROR_FLOOR``.
        half_width: that of the 90% interval of the log volume.
        cases: the number that it was fitted on.
        regions: those that its cases had labels for.
    """

    settings: Mapping[str, Any]
    sequence_sets: Sequence[str]
    thickest_mm: float
    temperatures: Sequence[float]
    error: LogLinear
    half_width: LogLinear
    cases: int
    regions: Sequence[str] = REGIONS

    def covers(self, sequences: Iterable[str], slice_mm: float) -> bool:
        return ",".join(sequences) in self.sequence_sets and slice_mm <= self.thickest_mm * _THICKNESS_TOLERANCE

    def probabilities(self, raw: Tensor) -> Tensor:
        """(3, x, y, z)."""
        return raw.logit().div_(torch.tensor(self.temperatures, device=raw.device)[:, None, None, None]).sigmoid_()

    def estimated_dice(self, signs: Signs, volumes_ml: np.ndarray) -> np.ndarray:
        """(3,), with NaN where the Dice cannot be estimated."""
        known = self._fitted() & is_estimable(signs, volumes_ml)
        return np.where(known, np.clip(1 + ERROR_FLOOR - self.error(signs), 0, 1), np.nan)

    def volume_intervals(self, signs: Signs, volumes_ml: np.ndarray) -> np.ndarray:
        """(3, 2) in mL. They are NaN if no tumour was found, since a missed one can have any size."""
        spread = np.exp(np.minimum(self.half_width(signs), 20))
        low, high = ((volumes_ml + VOLUME_FLOOR_ML) * factor - VOLUME_FLOOR_ML for factor in (1 / spread, spread))
        high = np.maximum(high, VOLUME_FLOOR_ML)
        if lacks_core(signs):
            low[TC], high[TC] = 0, np.inf
        # No region can be larger than the one that holds it.
        high = np.maximum(np.minimum.accumulate(np.minimum(high, signs["brain_ml"])), volumes_ml)
        known = self._fitted() & (volumes_ml[WT] > 0)
        return np.where(known[:, None], np.column_stack([np.maximum(low, 0), high]), np.nan)

    def _fitted(self) -> np.ndarray:
        return np.isin(REGIONS, self.regions)


def lacks_core(signs: Signs) -> bool:
    """Whether the networks found hardly any core and no enhancement. Such a tumour's core can have any size."""
    tumour, core, enhancing = signs["found_ml"]
    return bool(core < 0.1 * tumour and enhancing < VOLUME_FLOOR_ML)


def is_estimable(signs: Signs, volumes_ml: np.ndarray) -> np.ndarray:
    """(3,). The Dice of an empty region is 0 or 1, and that of a core which the networks did not see is near either."""
    return (volumes_ml > 0) & [True, not lacks_core(signs), True]
