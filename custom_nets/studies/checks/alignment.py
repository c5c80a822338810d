"""Whether two sequences of a scan are co-registered."""

import numpy as np
from scipy import ndimage

from custom_nets.studies.checks.appearance import sparse_box
from custom_nets.studies.reading.scan import Scan

_SHIFT_MM = 4
_BINS = 16
_FEWEST_POINTS = 1000


def outline_overlap(scan: Scan, first: str, second: str, partial: bool) -> float:
    """The Dice of the two sequences' brains or, if one is ``partial``, the share of the smaller that lies in both."""
    shared_ml = np.count_nonzero(scan.foregrounds[first] & scan.foregrounds[second]) * scan.frame.voxel_mm3 / 1000
    volumes = scan.foreground_ml[first], scan.foreground_ml[second]
    return shared_ml / (min(volumes) if partial else sum(volumes) / 2)


def gain_from_moving(scan: Scan, fixed: str, moving: str) -> float:
    """The best mutual information after a 4 mm shift or a left-right mirroring, over that of the images as they are.

    It is below 1 for co-registered images, even where one brain mask was cut into both after they had drifted apart.
    """
    box = sparse_box(scan)
    points = np.argwhere(scan.brain[box]) * [axis.step for axis in box]
    last, image = np.array(scan.brain.shape) - 1, scan.images[moving]
    reference = _bin(scan.images[fixed][*points.T])

    def information(moved: np.ndarray) -> float:
        at = np.ravel_multi_index(tuple(moved.T), image.shape, mode="clip")
        inside = scan.brain.ravel()[at]
        counts = np.bincount((reference * _BINS + _bin(image.ravel()[at]))[inside], minlength=_BINS**2) + 1e-9
        joint = counts.reshape(_BINS, _BINS) / counts.sum()
        return float((joint * np.log(joint / np.outer(joint.sum(1), joint.sum(0)))).sum())

    steps = np.diag(np.maximum(np.rint(_SHIFT_MM / scan.frame.spacing), 1)).astype(int)
    mirrored = points * [-1, 1, 1] + [last[0], 0, 0]
    candidates = [*(points + step for step in (*steps, *-steps)), mirrored]
    return max(map(information, candidates)) / max(information(points), 1e-6)


def _bin(z_scores: np.ndarray) -> np.ndarray:
    return np.clip((z_scores + 3) * (_BINS / 6), 0, _BINS - 1).astype(np.intp)


def edge_agreement(scan: Scan, first: str, second: str) -> float:
    """How much more parallel the two images' edges are than by chance. It is near 1 for two people's brains."""
    box = sparse_box(scan)
    images = [scan.images[name][box] for name in (first, second)]
    # Any two brains share their outline, so only the inside counts.
    inner = ndimage.binary_erosion((images[0] != 0) & (images[1] != 0), iterations=2)
    if np.count_nonzero(inner) < _FEWEST_POINTS:
        return np.inf
    gradients = (np.stack(np.gradient(image))[:, inner] for image in images)
    one, other = map(edge_directions, gradients)
    by_chance = ((one @ one.T) * (other @ other.T)).sum() / one.shape[1]
    return float(np.square((one * other).sum(0)).sum() / max(by_chance, 1e-12))


def edge_directions(gradients: np.ndarray) -> np.ndarray:
    """Gradients (3, ...), scaled to nearly unit length at an edge. In noise they stay short."""
    squares = np.square(gradients).sum(axis=0)
    return gradients / np.sqrt(squares + np.median(squares) + 1e-12)
