"""Glioma segmentation from four MRI sequences, with how far to trust it."""

from custom_nets.api import calibrate, evaluate, segment, train
from custom_nets.errors import InputError

__version__ = "0.2.0"
__all__ = ["InputError", "calibrate", "evaluate", "segment", "train"]
