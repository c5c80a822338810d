"""Glioma segmentation from four MRI sequences, with how far to trust it."""

from custom_nets.apps.api import calibrate, evaluate, segment, train
from custom_nets.apps.segmenter import Segmenter
from custom_nets.core.errors import InputError
from custom_nets.core.version import __version__

__all__ = ["InputError", "Segmenter", "__version__", "calibrate", "evaluate", "segment", "train"]
