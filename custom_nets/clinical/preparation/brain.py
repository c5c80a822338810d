"""Finding the brain in a head, and whether what was found can be one. Masks are (x, y, z) in RAS at 1 mm."""

import copy
import functools
from collections.abc import Iterator

import numpy as np
from deepbet import BrainExtraction
from scipy import ndimage

from custom_nets.core.morphology import bounding_box, dilate, sized_components
from custom_nets.core.overlap import dice
from custom_nets.studies.checks.plausibility import Finding

PLAUSIBLE_ML = (600, 2400)
LEAST_ROUNDNESS = 0.75
POOR_AGREEMENT, WRONG_AGREEMENT = 0.93, 0.85
LARGEST_CUT_CM2 = 30
# A lesion, and its edge, are this many deviations brighter than the brain. Set on the low-grade training split.
_LESION_DEVIATIONS, _EDGE_DEVIATIONS = 1.5, 0.5
LESION_REACH_MM, _LEAST_LESION_MM3 = 12, 1000
_REMEDY = "give your own by --brain_mask"


def extract_brain(head: np.ndarray) -> np.ndarray:
    """The brain in a T1-weighted image, by deepbet's networks. Empty if they find none."""
    extractor = copy.copy(_extractor())  # It keeps the head's box between its steps, and other threads use it too.
    try:
        return extractor.postprocess(extractor.run_model(head) > 0.5)
    except ValueError, AssertionError:
        return np.zeros(head.shape, bool)


@functools.cache
def _extractor() -> BrainExtraction:
    return BrainExtraction(no_gpu=True)


def lesion_beyond(brain: np.ndarray, image: np.ndarray) -> np.ndarray:
    """The part of a bright lesion that the mask cuts off. Extraction may miss a tumour at the surface.

    The dark skull separates the lesion from the scalp, and what is under 5 mm thick is not followed.
    """
    low, usual, high = np.percentile(image[brain][::8], (25, 50, 75))
    # A large lesion stretches the upper quartile, and large ventricles the lower one.
    deviation, beyond = min(usual - low, high - usual) / 0.675, np.zeros_like(brain)
    box = bounding_box(brain, LESION_REACH_MM)
    brain, image = brain[box], image[box]
    darkest_nearby = ndimage.minimum_filter(image, 5)
    parts, sizes = sized_components((darkest_nearby > usual + _LESION_DEVIATIONS * deviation) & brain)
    lesion, edge = (sizes >= _LEAST_LESION_MM3)[parts], usual + _EDGE_DEVIATIONS * deviation
    if lesion.any():
        lesion = ndimage.binary_dilation(lesion, iterations=LESION_REACH_MM, mask=darkest_nearby > edge)
        beyond[box] = dilate(lesion, 3) & (image > edge) & ~brain
    return beyond


def without_dim_rim(foreground: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Resampling a stripped brain leaves voxels around it that are mostly background, and would skew the z-scores."""
    deep = ndimage.uniform_filter(foreground.astype(np.float32), 13) > 0.99
    bright = image > (image.min() + np.median(image[foreground])) / 2
    return ndimage.binary_fill_holes(foreground & (deep | bright))


def without_fine_gaps(measured: np.ndarray) -> np.ndarray:
    """Bone can be as dark as padding, but is thinner."""
    return ndimage.minimum_filter(ndimage.maximum_filter(measured, 11), 11)


def roundness(brain: np.ndarray) -> float:
    """The Dice of the mask with the ellipsoid that has its centre and spread."""
    coarse = np.pad(brain[bounding_box(brain)][::3, ::3, ::3], 8)
    inside, everywhere = np.argwhere(coarse), np.argwhere(np.ones_like(coarse))
    offsets = everywhere - inside.mean(0)
    # A solid ellipsoid reaches the square root of 5 deviations.
    return dice(((offsets @ np.linalg.pinv(np.cov(inside.T))) * offsets).sum(1) < 5, coarse.ravel())


def shape_findings(brain: np.ndarray, field_of_view: np.ndarray) -> Iterator[Finding]:
    volume, (least, most) = np.count_nonzero(brain) / 1000, PLAUSIBLE_ML
    if not least <= volume <= most:
        yield Finding(f"the brain mask measures {volume:.0f} mL, not {least} to {most}", _REMEDY, sure=True)
    elif roundness(brain) < LEAST_ROUNDNESS:
        yield Finding("the brain mask is not shaped like a brain", _REMEDY, sure=True)
    if (cut := np.count_nonzero(brain & ~ndimage.binary_erosion(field_of_view)) / 100) > LARGEST_CUT_CM2:
        yield Finding(f"the field of view cuts through the brain over {cut:.0f} cm², so tumour may lie beyond it", "")


def agreement_findings(first: np.ndarray, second: np.ndarray) -> Iterator[Finding]:
    if (agreement := dice(first, second)) < POOR_AGREEMENT:
        text = f"the brain masks from T1c and T1 overlap by only {agreement:.0%}"
        yield Finding(text, _REMEDY, sure=agreement < WRONG_AGREEMENT)
