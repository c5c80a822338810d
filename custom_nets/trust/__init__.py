"""How far to trust a result: uncertainty, the verdict, and the calibration behind both."""

from custom_nets.trust.calibration.degradation import DegradeScand, with_degraded_copies
from custom_nets.trust.calibration.fitting import candidate_thresholds
from custom_nets.trust.calibration.lookup import FindCalibrationd
from custom_nets.trust.calibration.observation import ObserveCased
from custom_nets.trust.calibration.storing import require_calibration_cases, store_calibration
from custom_nets.trust.summary import AssessStudyd
from custom_nets.trust.uncertainty import MeasureUncertaintyd

__all__ = [
    "AssessStudyd",
    "DegradeScand",
    "FindCalibrationd",
    "MeasureUncertaintyd",
    "ObserveCased",
    "candidate_thresholds",
    "require_calibration_cases",
    "store_calibration",
    "with_degraded_copies",
]
