"""From a scan to its regions: the model's grid, samples, their running summary, the CRF and post-processing."""

from custom_nets.inference.crf import ConditionalRandomFieldd
from custom_nets.inference.devices import choose_device, join_process_group
from custom_nets.inference.engine import CohortEvaluator, share_of_cohort
from custom_nets.inference.fusion import FuseSamplesd
from custom_nets.inference.inferer import EnsembleInferer
from custom_nets.inference.keys import StudyData
from custom_nets.inference.model_grid import CheckScand, ReadScand, ToModelGridd, ToScanGridd
from custom_nets.inference.monai_label import AnswerRequestd, SamplesFromRequestd, StudyFromRequestd
from custom_nets.inference.postprocessing import PostprocessRegionsd, Thresholds, ToLabelMapd, choose_thresholds
from custom_nets.inference.runtime import optimise_for_inference
from custom_nets.inference.test_time_augmentation import Flips, MonteCarlo, OnePass
from custom_nets.inference.workers import StudyWorkers

__all__ = [
    "AnswerRequestd",
    "CheckScand",
    "CohortEvaluator",
    "ConditionalRandomFieldd",
    "EnsembleInferer",
    "Flips",
    "FuseSamplesd",
    "MonteCarlo",
    "OnePass",
    "PostprocessRegionsd",
    "ReadScand",
    "SamplesFromRequestd",
    "StudyData",
    "StudyFromRequestd",
    "StudyWorkers",
    "Thresholds",
    "ToLabelMapd",
    "ToModelGridd",
    "ToScanGridd",
    "choose_device",
    "choose_thresholds",
    "join_process_group",
    "optimise_for_inference",
    "share_of_cohort",
]
