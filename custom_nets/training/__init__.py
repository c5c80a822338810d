"""From labelled studies to a run folder: cache, folds, patches, augmentation, losses and the trainer."""

from custom_nets.training.augmentation.intensity import (
    RandBiasFieldd,
    RandContrastd,
    RandDropSequencesd,
    RandNoised,
    RandScaleAndShiftd,
    RandThickSlicesd,
)
from custom_nets.training.augmentation.lesions import (
    RandFadeTumourd,
    RandRemoveEnhancementd,
    RandSyntheticLesiond,
    RandWhiteMatterSpotsd,
)
from custom_nets.training.cache import CaseCache
from custom_nets.training.cascade_patches import CascadePatchSampler
from custom_nets.training.datasets import PatchBatches, steps_for_one_pass
from custom_nets.training.folds import Folds
from custom_nets.training.history import History
from custom_nets.training.job import TrainingJob
from custom_nets.training.losses import ClassDiceLoss, RegionLoss
from custom_nets.training.member_network import place_networks
from custom_nets.training.optimizer import ConvolutionMuon, parameter_groups
from custom_nets.training.patches import PatchSampler
from custom_nets.training.run_folder import RunFolder
from custom_nets.training.schedules import ReduceOnPlateau, WarmupThenDecay
from custom_nets.training.stored_config import RunConfig, restore_defaults
from custom_nets.training.trainer import EnsembleTrainer
from custom_nets.training.validation import HeldOutCases, HeldOutDice, predict_by_member

__all__ = [
    "CascadePatchSampler",
    "CaseCache",
    "ClassDiceLoss",
    "ConvolutionMuon",
    "EnsembleTrainer",
    "Folds",
    "HeldOutCases",
    "HeldOutDice",
    "History",
    "PatchBatches",
    "PatchSampler",
    "RandBiasFieldd",
    "RandContrastd",
    "RandDropSequencesd",
    "RandFadeTumourd",
    "RandNoised",
    "RandRemoveEnhancementd",
    "RandScaleAndShiftd",
    "RandSyntheticLesiond",
    "RandThickSlicesd",
    "RandWhiteMatterSpotsd",
    "ReduceOnPlateau",
    "RegionLoss",
    "RunConfig",
    "RunFolder",
    "TrainingJob",
    "WarmupThenDecay",
    "parameter_groups",
    "place_networks",
    "predict_by_member",
    "restore_defaults",
    "steps_for_one_pass",
]
