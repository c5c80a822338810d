"""What leaves an engine: images, tables and pages. Handlers only write, because MONAI Label runs none."""

from custom_nets.handlers.cohort_page import CohortPageHandler
from custom_nets.handlers.corrections import ApplyCorrectiond
from custom_nets.handlers.images import (
    LabelHandler,
    PreparedHandler,
    ProbabilityHandler,
    UncertainRegionsHandler,
    UncertaintyHandler,
)
from custom_nets.handlers.output_folder import OutputFolder
from custom_nets.handlers.progress import Progress
from custom_nets.handlers.report import ReportHandler
from custom_nets.handlers.scores import scores_folder, write_scores
from custom_nets.handlers.table import VolumeTable

__all__ = [
    "ApplyCorrectiond",
    "CohortPageHandler",
    "LabelHandler",
    "OutputFolder",
    "PreparedHandler",
    "ProbabilityHandler",
    "Progress",
    "ReportHandler",
    "UncertainRegionsHandler",
    "UncertaintyHandler",
    "VolumeTable",
    "scores_folder",
    "write_scores",
]
