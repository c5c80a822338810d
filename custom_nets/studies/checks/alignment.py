"""Whether two sequences of a scan are co-registered."""

import numpy as np

from custom_nets.studies.checks.appearance import sparse_box
from custom_nets.studies.reading.scan import Scan

_SHIFT_MM = 4
_BINS = 16


def outline_overlap(scan: Scan, first: str, second: str) -> float:
    """The Dice of the two sequences' brains."""
    shared_ml = np.count_nonzero(scan.foregrounds[first] & scan.foregrounds[second]) * scan.frame.voxel_mm3 / 1000
    return 2 * shared_ml / (scan.foreground_ml[first] + scan.foreground_ml[second])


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
        joint = np.bincount((reference * _BINS + _bin(image.ravel()[at]))[inside], minlength=_BINS**2) + 1e-9
        joint = joint.reshape(_BINS, _BINS) / joint.sum()
        return float((joint * np.log(joint / np.outer(joint.sum(1), joint.sum(0)))).sum())

    steps = np.diag(np.maximum(np.rint(_SHIFT_MM / scan.frame.spacing), 1)).astype(int)
    mirrored = points * [-1, 1, 1] + [last[0], 0, 0]
    candidates = [*(points + step for step in (*steps, *-steps)), mirrored]
    return max(map(information, candidates)) / max(information(points), 1e-6)


def _bin(z_scores: np.ndarray) -> np.ndarray:
    return np.clip((z_scores + 3) * (_BINS / 6), 0, _BINS - 1).astype(np.intp)
