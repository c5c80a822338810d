"""The dict that carries one study through the pipeline. Each key has one meaning, one type and one grid.

There are three grids. The *model grid* is 1 mm, RAS, over the brain's box. The *scan grid* is the same box with the
study's own voxels. The *file grid* is that of the study's reference sequence, whole and in its own axis order.
"""

from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np
from torch import Tensor

if TYPE_CHECKING:
    from custom_nets.clinical.preparation.raw_scan import RawScan
    from custom_nets.handlers.corrections import Correction
    from custom_nets.inference.model_grid import ScanMaps
    from custom_nets.inference.running_summary import RunningSummary
    from custom_nets.studies.reading.scan import Scan
    from custom_nets.studies.study import Study
    from custom_nets.trust.calibration.degradation import Degradation
    from custom_nets.trust.calibration.model import Calibration
    from custom_nets.trust.calibration.observation import Observation


class StudyData(TypedDict, total=False):
    """In the order in which the pipeline adds the keys. Three channels are always WT, TC and ET."""

    study: Study
    """The files."""
    degradation: Degradation
    """When calibrating: how to make this copy of the study poorer."""
    raw_scan: RawScan
    """Raw studies only: each sequence on its own grid, with its registration and the brain mask."""
    preparation: dict[str, Any]
    """Raw studies only: what was done, for the summary."""
    scan: Scan
    """The checked sequences on the scan grid."""
    image: Tensor
    """float32 (4, x, y, z) on the model grid: z-scores, and zero where nothing was scanned."""
    correction: Correction
    """The study's label file in the output folder, if someone has edited it."""
    samples: RunningSummary
    """Of every member's answer to every augmented copy, on the model grid."""
    fused: Tensor
    """float32 (3, x, y, z) on the model grid: the samples' mean probability or share of votes."""
    marginals: Tensor
    """With a CRF only: its probabilities, like ``fused``."""
    probabilities: ScanMaps
    """float32 (3, x, y, z) on the scan grid, by index or ``np.asarray``. Not calibrated; the labels follow these."""
    regions: np.ndarray
    """Boolean (3, x, y, z) on the scan grid: nested, and post-processed."""
    labels: np.ndarray
    """uint8 (x, y, z) on the file grid."""
    label_scheme: str
    """The name of the scheme of ``labels``."""
    calibration: Calibration | None
    """The one that holds for this study and these settings, if the weights have it."""
    calibrated_probabilities: ScanMaps
    """Like ``probabilities``, after the calibration's temperatures. Users are given these."""
    uncertainty: dict[str, np.ndarray]
    """By measure: float32 (3, x, y, z) on the scan grid, in bits."""
    result: dict[str, Any]
    """The study's summary, as its JSON file holds it."""
    model_labels: np.ndarray
    """With a correction only, which replaces ``regions`` and ``labels``: the latter as the model made them."""
    observation: Observation
    """When calibrating: how the result compares with the study's labels."""
