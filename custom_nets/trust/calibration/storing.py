"""The calibration command's last step."""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from custom_nets.core.errors import InputError
from custom_nets.core.options import PathLike, new_file
from custom_nets.core.writing import write_text
from custom_nets.inference.engine import CohortEvaluator
from custom_nets.inference.postprocessing import Thresholds, choose_thresholds
from custom_nets.networks import Ensemble, save_ensemble
from custom_nets.studies.study import Study
from custom_nets.trust.calibration.fitting import best_candidate, fit_calibration
from custom_nets.trust.calibration.leave_one_out import leave_one_out
from custom_nets.trust.calibration.model import calibration_key

logger = logging.getLogger("custom_nets.results")
FEWEST_CASES = 8


def store_calibration(
    evaluator: CohortEvaluator,
    studies: Sequence[Study],
    candidates: Sequence[Thresholds],
    sampling: Mapping[str, str],
    ensemble: Ensemble,
    output_file: PathLike | None,
) -> dict[str, Any]:
    """Writes ``ensemble`` with what was fitted to ``path``, and the returned figures beside it as JSON."""
    path, cases = new_file(output_file), len(studies)
    if cases < FEWEST_CASES:
        raise InputError(f"{cases} cases are too few to calibrate on; give at least {FEWEST_CASES}")
    observations: list[Any] = evaluator.run()
    candidate, key = (
        best_candidate(observations),
        calibration_key(observations[0].sequences, " ".join(sampling.values()).lower()),
    )
    thresholds, calibration = asdict(candidates[candidate]), asdict(fit_calibration(observations, candidate))
    # Other calibrations were fitted to the results of the earlier thresholds.
    others = ensemble.fitted.get("calibrations", {}) if candidates[candidate] == choose_thresholds(ensemble) else {}
    ensemble.fitted = {"thresholds": thresholds, "calibrations": {**others, key: calibration}}
    save_ensemble(ensemble, path)

    report = {"for": key, "thresholds": thresholds, **calibration, **leave_one_out(observations, candidates)}
    write_text(path.with_suffix(".calibration.json"), json.dumps(report, indent=2) + "\n")
    for name, figure in report["leave_one_out"].items():
        if figure:
            logger.info("%-36s %8.3f  (%.3f to %.3f)", name, figure["value"], figure["low"], figure["high"])
    logger.info("%s\nweights: %s", thresholds, path)
    return report
