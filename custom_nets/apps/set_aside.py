"""Calibrating at the end of a training, on the cases that it set aside."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from custom_nets.apps.api import calibrate

if TYPE_CHECKING:
    from custom_nets.studies import Study
    from custom_nets.training import TrainingJob


def calibrate_run(job: TrainingJob, studies: Sequence[Study], **options: Any) -> None:
    """Runs the calibration's config with these ``options``, and gives the run's weights file the result."""
    with job.replacing_weights() as calibrated:
        calibrate(calibrated.parent, calibrated, weights=calibrated.parent, studies=studies, **options)
