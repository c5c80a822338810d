"""Whether registered sequences show the same anatomy in the same place, judged apart from how they were registered."""

import itertools
from collections.abc import Mapping

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from custom_nets.clinical.dicom.volumes import Volume
from custom_nets.studies.checks.alignment import edge_directions

_POINTS, _STEP_MM, _SHIFT_MM = 12_000, 1.5, 8.0


def edge_matches(volumes: Mapping[str, Volume], reference: str, brain: Volume) -> dict[str, float]:
    """For each sequence but the ``reference``: how much more parallel its edges are to another's than if shifted 8 mm.

    1 means no match. A sequence may match by way of others, as FLAIR often does through T2.
    """
    # Any two heads share the brain's surface, so the points lie deeper.
    depth = ndimage.uniform_filter(brain.voxels, 17)
    inside = np.random.default_rng(0).choice(np.argwhere(depth > 0.97 * depth.max()), _POINTS)
    points = (
        apply_affine(brain.grid.affine, inside) + np.vstack([np.zeros(3), np.eye(3), -np.eye(3)])[:, None] * _SHIFT_MM
    )
    edges = {name: _directions_at(volume, points) for name, volume in volumes.items()}

    def match(pair: tuple[str, str]) -> float:
        in_place, *shifted = np.square((edges[pair[0]][:, :1] * edges[pair[1]]).sum(axis=0)).mean(axis=-1)
        return float(in_place / max(np.mean(shifted), 1e-9))

    matches: dict[str, float] = {}
    while waiting := [name for name in volumes if name not in (reference, *matches)]:
        best = max(itertools.product([reference, *matches], waiting), key=match)
        matches[best[1]] = match(best)
    return matches


def _directions_at(volume: Volume, points: np.ndarray) -> np.ndarray:
    """Those of the edges (3, ...) at ``points`` (..., 3) in millimetres."""

    def values(places: np.ndarray) -> np.ndarray:
        indices = np.moveaxis(apply_affine(np.linalg.inv(volume.grid.affine), places), -1, 0)
        return ndimage.map_coordinates(volume.voxels, indices, order=1, mode="nearest")

    return edge_directions(np.array([values(points + step) - values(points - step) for step in np.eye(3) * _STEP_MM]))
