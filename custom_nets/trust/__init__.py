"""How far to trust a result: uncertainty, the verdict, and the calibration behind both."""

from custom_nets.trust.calibration.model import ApplyCalibrationd
from custom_nets.trust.calibration.observation import ObserveCased, candidate_thresholds
from custom_nets.trust.calibration.storing import store_calibration
from custom_nets.trust.uncertainty import MeasureUncertaintyd
from custom_nets.trust.verdict import AssessStudyd

__all__ = [
    "ApplyCalibrationd",
    "AssessStudyd",
    "MeasureUncertaintyd",
    "ObserveCased",
    "candidate_thresholds",
    "store_calibration",
]
