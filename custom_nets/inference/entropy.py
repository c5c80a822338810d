"""Entropy, and its form in files."""

import math

import numpy as np
from torch import Tensor


def binary_entropy(probability: Tensor) -> Tensor:
    """H = -[p ln p + (1 - p) ln(1 - p)] / ln 2, in bits from 0 to 1 (Rosas-Gonzalez et al. 2021)."""
    p = probability.clamp(1e-7, 1 - 1e-7)
    q = 1 - p
    return p.log().mul_(p).add_(q.log().mul_(q)).div_(-math.log(2))


def as_percent(fraction: np.ndarray) -> np.ndarray:
    """From 0-1 to the uint8 0-100 of QU-BraTS."""
    percent = np.empty_like(fraction, np.uint8)
    for index in np.ndindex(fraction.shape[:-2]):  # Plane by plane, the floats stay in the CPU's cache.
        percent[index] = fraction[index] * 100 + 0.5
    return percent
