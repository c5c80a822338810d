"""Signs of a bad segmentation that need no truth. A calibration learns how much each one means."""

import numpy as np

from custom_nets.core.labels import REGIONS
from custom_nets.core.morphology import bounding_box, dilate
from custom_nets.core.sequences import SEQUENCES
from custom_nets.inference.keys import StudyData

# Errors are modelled on a log scale; this keeps a perfect score from being infinitely far off.
ERROR_FLOOR = 0.02
_EMPTY_REGION_VOXELS, _DOUBT_FLOOR = 50, 0.01
_PROBABLE, _RIM_VOXELS = 0.25, 3

# By name, one value for each region.
Signs = dict[str, np.ndarray]


def read_signs(data: StudyData) -> Signs:
    """
    Returns:
        expected_error: the log of the error 1 - Dice that is to be expected if the probabilities are right.
        sample_error, worst_sample_error: that of the samples' mean and largest error against their fused result.
        low_confidence: the log of 1 - the region's mean probability.
        thick_slices: the log of the slice thickness in mm, from 1 mm up.
        no_T1 and so on: 1 if that sequence is absent.
        found_ml: each region's volume before post-processing, and ``brain_ml`` the brain's.
        probable_outside_ml: what has a probability of over 0.25, and lies more than 3 mm outside the region.
    """
    samples, probabilities = data["samples"], data["fused"].cpu().numpy()
    possible = (probabilities > 0.02) & samples.brain
    regions, box = (probabilities > 0.5) & possible, bounding_box(possible.any(axis=0))
    expected, confidence, outside = [], [], []
    for probability, found, among in zip(probabilities[:, *box], regions[:, *box], possible[:, *box], strict=True):
        inside, size, mass = probability[found], np.count_nonzero(found), probability[among].sum()
        expected.append((2 * inside.sum() + _EMPTY_REGION_VOXELS) / (size + mass + _EMPTY_REGION_VOXELS))
        confidence.append(inside.mean() if size else 0.5)
        outside.append(np.count_nonzero((probability > _PROBABLE) & among & ~dilate(found, _RIM_VOXELS)))
    agreement = samples.sample_dice(regions)
    dice = {
        "expected_error": np.array(expected),
        "sample_error": agreement.mean(0),
        "worst_sample_error": agreement.min(0),
    }
    whole_study = {f"no_{name}": name not in data["scan"].images for name in SEQUENCES} | {
        "thick_slices": np.log(max(data["scan"].slice_mm, 1)),
        "brain_ml": np.count_nonzero(samples.brain) / 1000,
    }
    return {
        **{name: np.log(1 - each + ERROR_FLOOR) for name, each in dice.items()},
        **{name: np.full(len(REGIONS), value, float) for name, value in whole_study.items()},
        "low_confidence": np.log(1 - np.array(confidence) + _DOUBT_FLOOR),
        "found_ml": np.array([np.count_nonzero(region) for region in regions]) / 1000,
        "probable_outside_ml": np.array(outside) / 1000,
    }
