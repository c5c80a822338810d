"""The calibration command's last step."""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import ignite.distributed as idist

from custom_nets.core.errors import InputError, raise_all
from custom_nets.core.options import PathLike, new_file
from custom_nets.core.writing import write_text
from custom_nets.inference.engine import CohortEvaluator
from custom_nets.inference.postprocessing import Thresholds
from custom_nets.networks import Ensemble, save_ensemble
from custom_nets.studies.study import Study
from custom_nets.trust.calibration.fitting import best_candidate, fit_calibration
from custom_nets.trust.calibration.leave_one_out import leave_one_out
from custom_nets.trust.calibration.lookup import calibration_settings, stored_calibrations
from custom_nets.trust.calibration.observation import refuse_learned_patients

logger = logging.getLogger("custom_nets.results")
FEWEST_CASES = 8


def require_calibration_cases(studies: Sequence[Study], ensemble: Ensemble) -> None:
    refuse_learned_patients(studies, ensemble)
    raise_all(str(study.error(study.problem)) for study in studies if study.problem)
    if len(studies) < FEWEST_CASES or len({study.patient_digest for study in studies}) < 2:
        raise InputError(
            f"{len(studies)} cases are too few to calibrate on; give at least {FEWEST_CASES}, of several patients"
        )


def store_calibration(
    evaluator: CohortEvaluator,
    studies: Sequence[Study],
    candidates: Sequence[Thresholds],
    sampling: Mapping[str, Any],
    review_below: float,
    ensemble: Ensemble,
    output_file: PathLike | None,
) -> dict[str, Any]:
    """Writes ``ensemble`` with what was fitted to ``output_file``, and the returned figures beside it as JSON."""
    path = new_file(output_file)
    require_calibration_cases(studies, ensemble)
    observations: list[Any] = evaluator.run()
    thresholds = candidates[candidate := best_candidate(observations)]
    calibration = fit_calibration(observations, candidate, calibration_settings(sampling, thresholds))
    # The others stay if they still add something, and hold for the thresholds that the weights now have.
    others = [
        each for each in stored_calibrations(ensemble.fitted) if asdict(thresholds).items() <= each.settings.items()
    ]
    others = [
        each
        for each in others
        if not (each.settings == calibration.settings and set(each.sequence_sets) <= set(calibration.sequence_sets))
    ]
    ensemble.fitted = {"thresholds": asdict(thresholds), "calibrations": list(map(asdict, [*others, calibration]))}
    report = {
        "thresholds": asdict(thresholds),
        **asdict(calibration),
        **leave_one_out(observations, candidates, review_below),
    }
    if idist.get_rank() == 0:
        save_ensemble(ensemble, path)
        write_text(path.with_suffix(".calibration.json"), json.dumps(report, indent=2) + "\n")
        for name, figure in report["leave_one_out"].items():
            if figure:
                logger.info("%-36s %8.3f  (%.3f to %.3f)", name, figure["value"], figure["low"], figure["high"])
        logger.info("%s\nweights: %s", thresholds, path)
    return report
