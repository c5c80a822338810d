"""The calibration command's last step."""

import json
import logging
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from custom_nets.calibrating.fitting import best_candidate, fit_calibration
from custom_nets.calibrating.leave_one_out import leave_one_out
from custom_nets.calibrating.observation import Observation
from custom_nets.errors import InputError
from custom_nets.files import write_text
from custom_nets.networks import Ensemble, save_ensemble
from custom_nets.transforms.postprocessing import Thresholds, thresholds_of
from custom_nets.uncertainty.calibration import calibration_key

logger = logging.getLogger("custom_nets.results")
FEWEST_CASES = 8


def store_calibration(
    observe: Callable[[], Sequence[Observation]],
    cases: int,
    candidates: Sequence[Thresholds],
    sampling: str,
    ensemble: Ensemble,
    path: Path,
) -> dict[str, Any]:
    """Writes ``ensemble`` with what was fitted to ``path``, and the returned figures beside it as JSON."""
    if cases < FEWEST_CASES:
        raise InputError(f"{cases} cases are too few to calibrate on; give at least {FEWEST_CASES}")
    observations = observe()
    candidate, key = best_candidate(observations), calibration_key(observations[0].sequences, sampling)
    thresholds, calibration = asdict(candidates[candidate]), asdict(fit_calibration(observations, candidate))
    # Other calibrations were fitted to the results of the earlier thresholds.
    others = ensemble.fitted.get("calibrations", {}) if candidates[candidate] == thresholds_of(ensemble.fitted) else {}
    ensemble.fitted = {"thresholds": thresholds, "calibrations": {**others, key: calibration}}
    save_ensemble(ensemble, path)

    report = {"for": key, "thresholds": thresholds, **calibration, **leave_one_out(observations, candidates)}
    write_text(path.with_suffix(".calibration.json"), json.dumps(report, indent=2) + "\n")
    for name, figure in report["leave_one_out"].items():
        if figure:
            logger.info("%-36s %8.3f  (%.3f to %.3f)", name, figure["value"], figure["low"], figure["high"])
    logger.info("%s\nweights: %s", thresholds, path)
    return report
