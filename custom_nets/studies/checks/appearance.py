"""What each sequence looks like beside the others, learned from labelled studies by ``tools/fit_appearance.py``.

Each pair of images gives one feature vector, and each ordered pair of sequences has a Gaussian over those.
Working in pairs lets one model serve any two or more sequences.
"""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage

from custom_nets.core.sequences import SEQUENCES
from custom_nets.studies.reading.scan import Scan

MODEL_FILE = Path(__file__).with_suffix(".npz")
PAIRS = list(itertools.permutations(SEQUENCES, 2))
_SAMPLE_SPACING_MM = 3
_PERCENTILES = (1, 5, 25, 50, 75, 95, 99, 99.8)

# For each ordered pair of the names that a study's images go by, their feature vector.
Features = dict[tuple[str, str], np.ndarray]


def sparse_box(scan: Scan) -> tuple[slice, ...]:
    """Indexes a voxel every 3 mm or so: enough for statistics, at a thirtieth of the cost."""
    return tuple(slice(None, None, max(round(_SAMPLE_SPACING_MM / step), 1)) for step in scan.frame.spacing)


def sparse_depth(scan: Scan) -> np.ndarray:
    """For each of those voxels that is in the brain: how many millimetres it lies below the surface."""
    box = sparse_box(scan)
    brain, spacing = scan.brain[box], scan.frame.spacing * [axis.step for axis in box]
    return ndimage.distance_transform_edt(np.pad(brain, 1), spacing)[1:-1, 1:-1, 1:-1][brain]


def pair_features(scan: Scan) -> Features:
    """Percentiles of each image, its brightness by depth below the brain's surface, and how the two vary together."""
    box = sparse_box(scan)
    brain, depth = scan.brain[box], sparse_depth(scan)
    rim, centre = depth <= np.quantile(depth, 0.2), depth >= np.quantile(depth, 0.7)
    values = {name: image[box][brain] for name, image in scan.images.items()}
    levels = {name: np.percentile(each, _PERCENTILES) for name, each in values.items()}
    alone = {
        name: [*levels[name], *np.percentile(each[rim], (10, 50, 98)), *np.percentile(each[centre], (10, 50, 90))]
        for name, each in values.items()
    }

    def beside(first: str, second: str) -> list[float]:
        one, other, (_, dark, _, _, light, bright, brightest, _) = values[first], values[second], levels[first]
        where = (one <= dark, one >= light, one >= bright, one >= brightest)
        return [*(other[mask].mean() for mask in where), *np.percentile(one - other, (90, 99, 99.8))]

    relations = {pair: beside(*pair) for pair in itertools.permutations(values, 2)}
    # Heavy tails, as of bright vessels, are compressed so that a Gaussian fits.
    return {(a, b): np.arcsinh([*alone[a], *alone[b], *relations[a, b], *relations[b, a]]) for a, b in relations}


@dataclass(frozen=True)
class Reading:
    """One way to name a study's images.

    Attributes:
        names: from the name that each image goes by to the sequence that it would be.
        cost: the negative log-likelihood, up to a constant, averaged over the pairs.
        distance: the squared Mahalanobis distance for each feature, averaged likewise; near 1 is typical.
    """

    names: dict[str, str]
    cost: float
    distance: float


@dataclass(frozen=True)
class Appearance:
    """``means`` (pairs, features) in the order of ``PAIRS``, and the ``precision`` (features, features) they share."""

    means: np.ndarray
    precision: np.ndarray

    @classmethod
    def fit(cls, studies: Sequence[Features], shrinkage: float = 0.1) -> Appearance:
        samples = np.array([[features[pair] for pair in PAIRS] for features in studies])
        means = samples.mean(axis=0)
        covariance = np.cov((samples - means).reshape(-1, means.shape[1]).T)
        return cls(means, np.linalg.inv((1 - shrinkage) * covariance + shrinkage * np.diag(np.diag(covariance))))

    def reading(self, features: Features, names: dict[str, str]) -> Reading:
        offsets = np.array(
            [vector - self.means[PAIRS.index((names[a], names[b]))] for (a, b), vector in features.items()]
        )
        distance = float(((offsets @ self.precision) * offsets).sum(axis=1).mean())
        return Reading(names, distance / 2, distance / self.means.shape[1])

    def readings(self, features: Features) -> tuple[Reading, Reading]:
        """The images as they are named, and the likeliest other way to name them."""
        given = tuple(dict.fromkeys(first for first, _ in features))
        orders = itertools.permutations(SEQUENCES, len(given))
        readings = {order: self.reading(features, dict(zip(given, order, strict=True))) for order in orders}
        return readings.pop(given), min(readings.values(), key=lambda reading: reading.cost)


@functools.cache
def shipped_appearance() -> Appearance:
    with np.load(MODEL_FILE) as stored:
        return Appearance(**stored)
