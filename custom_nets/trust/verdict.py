"""Whether to review each region. "No" means that it was assessed, and passed."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from custom_nets.core.labels import REGION_NAMES, REGIONS, TC, WT
from custom_nets.trust.calibration.model import Calibration, lacks_core
from custom_nets.trust.signs import ERROR_FLOOR, Signs

# A region marks its study only if so much could be wrong.
AT_STAKE_ML = 1.0
# Of the error that ``review_below`` allows. The whole tumour has failed at a Dice of 0.75, and the others only at 0.5,
# so its estimate needs a margin.
_ALLOWED_ERROR_SHARES = (0.7, 1, 1)
_LOWEST_SAMPLE_DICE = 0.5
_WIDEST_INTERVAL_RATIO = 4.0
_MOST_PROBABLE_OUTSIDE = 0.25
_LARGEST_SHARE_OF_BRAIN = 0.35


@dataclass(frozen=True)
class RegionVerdict:
    """The figures are NaN where the calibration gives none."""

    estimated_dice: float
    interval_ml: np.ndarray
    reasons: list[str]
    marks_study: bool


def judge_regions(
    signs: Signs, volumes_ml: np.ndarray, calibration: Calibration | None, review_below: float
) -> list[RegionVerdict]:
    """For WT, TC and ET, from their volumes after post-processing."""
    estimates, intervals = np.full(3, np.nan), np.full((3, 2), np.nan)
    if calibration:
        estimates, intervals = (
            calibration.estimated_dice(signs, volumes_ml),
            calibration.volume_intervals(signs, volumes_ml),
        )
    verdicts = []
    for region, (volume, estimate, interval) in enumerate(zip(volumes_ml, estimates, intervals, strict=True)):
        reasons = list(_reasons(region, signs, volume, estimate, interval, review_below))
        at_stake = np.nanmax(
            [*abs(interval - volume), volume * (1 - np.nan_to_num(estimate)), signs["probable_outside_ml"][region]]
        )
        # Whether there is a tumour at all is always at stake.
        verdicts.append(
            RegionVerdict(estimate, interval, reasons, bool(reasons and (region == WT or at_stake >= AT_STAKE_ML)))
        )
    return verdicts


def _reasons(
    region: int, signs: Signs, volume: float, estimate: float, interval: np.ndarray, review_below: float
) -> Iterator[str]:
    name, sign = REGION_NAMES[REGIONS[region]], {key: values[region] for key, values in signs.items()}
    lowest_sample_dice, (low, high) = 1 + ERROR_FLOOR - np.exp(sign["worst_sample_error"]), interval
    if region == WT and not volume:
        yield "no tumour was found"
    elif region == WT and volume > _LARGEST_SHARE_OF_BRAIN * sign["brain_ml"]:
        yield f"the {name} fills {volume / sign['brain_ml']:.0%} of the brain, which is not plausible"
    elif region == TC and lacks_core(signs):
        yield f"the {name} may be missed, because the tumour does not enhance"
    elif 1 - estimate > _ALLOWED_ERROR_SHARES[region] * (1 - review_below):
        yield f"the {name} is unreliable (estimated Dice {estimate:.2f})"
    elif volume and lowest_sample_dice < _LOWEST_SAMPLE_DICE:
        yield f"the members disagree on the {name} (lowest Dice {lowest_sample_dice:.2f})"
    elif high > _WIDEST_INTERVAL_RATIO * max(low, AT_STAKE_ML):
        yield f"the volume of the {name} is very uncertain ({low:.1f} to {high:.1f} mL)"
    if (outside := sign["probable_outside_ml"]) >= max(_MOST_PROBABLE_OUTSIDE * volume, AT_STAKE_ML):
        yield f"{outside:.1f} mL outside the {name} may belong to it"


def trust_score(result: Mapping[str, Any]) -> float:
    """For ranking studies by their summaries: the worst region's estimated Dice, less 1 if marked for review.

    Where there is no estimate, 1 - VVC stands in for it. An empty region counts only if it is the whole tumour.
    """
    found = [each for each in result["regions"].values() if each["volume_ml"]]
    scores = [
        1 - min(each["vvc"] or 0, 1) if each["estimated_dice"] is None else each["estimated_dice"] for each in found
    ]
    return min(scores, default=0) - result["review"]
