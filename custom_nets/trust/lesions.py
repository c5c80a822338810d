"""What is reported of each separate part of the tumour."""

import itertools
from typing import Any

import numpy as np
import torch
from nibabel.affines import apply_affine
from scipy import ndimage
from scipy.spatial.transform import Rotation
from torch.nn import functional as F

from custom_nets.core.morphology import bounding_box, components
from custom_nets.studies.reading.scan import Scan

# A lesion with at least this share of its volume on each side of the midline is bilateral.
_BILATERAL_SHARE = 0.2
_HEAD_TURNS_DEGREES = range(-20, 21, 4)
_SAMPLED_VOXELS = 4000
_CHORD_STEP_MM, _CHORD_TURNS_DEGREES = 0.5, range(0, 180, 3)


def describe_lesions(
    scan: Scan, tumour: np.ndarray, probability: np.ndarray, enhancing: np.ndarray | None = None
) -> list[dict[str, Any]]:
    """The tumour's separate parts, largest first. A part's confidence is its voxels' mean probability."""
    if not tumour.any():
        return []
    box, spacing, lesions = bounding_box(tumour), scan.frame.spacing, []
    numbers, (middle, to_right) = components(tumour[box])[0], _midline(scan.brain, spacing)
    # With an ambiguous header, left and right may be exchanged.
    oriented = scan.frame.grid.header_problem() is None
    for number, part in enumerate(ndimage.find_objects(numbers), start=1):
        inside = numbers[part] == number
        voxels = np.argwhere(inside) + np.array([a.start + b.start for a, b in zip(box, part, strict=True)])
        enhances = None if enhancing is None else inside & enhancing[box][part]
        lesions.append(
            {
                "volume_ml": round(len(voxels) * scan.frame.voxel_mm3 / 1000, 3),
                "confidence": round(float(probability[box][part][inside].mean()), 3),
                "centre_ras_mm": apply_affine(scan.frame.affine, voxels.mean(axis=0)).round(1).tolist(),
                "side": _side(np.mean((voxels * spacing - middle) @ to_right > 0)) if oriented else None,
                "diameters_mm": axial_diameters(inside, spacing),
                "enhancing_diameters_mm": None if enhances is None else axial_diameters(enhances, spacing),
            }
        )
    return sorted(lesions, key=lambda lesion: -lesion["volume_ml"])


def axial_diameters(mask: np.ndarray, spacing: np.ndarray) -> list[float]:
    """RANO's two, in millimetres: the longest line inside an RAS mask, and the longest at right angles to that.

    Both lie in the axial slice where the mask is largest, and neither crosses a hole.
    """
    if not mask.any():
        return [0.0, 0.0]
    largest = mask[:, :, [mask.sum(axis=(0, 1)).argmax()]]
    plane = torch.from_numpy(largest[bounding_box(largest)][:, :, 0].astype(np.float32))
    half_extent = np.array(plane.shape) * spacing[:2] / 2
    size = int(2 * np.linalg.norm(half_extent) / _CHORD_STEP_MM) + 4
    steps = (torch.arange(size) - (size - 1) / 2) * _CHORD_STEP_MM

    def longest_line(degrees: float) -> float:
        turn = Rotation.from_euler("z", degrees, degrees=True).as_matrix()[:2, :2] / half_extent[:, None]
        # Five times as fast as SciPy. It counts its axes from the last, and each from -1 to 1.
        grid = torch.stack([steps[:, None] * down + steps * across for down, across in turn[::-1].tolist()], dim=-1)
        turned = F.grid_sample(plane[None, None], grid[None], align_corners=False).numpy() >= 0.5 - 1e-4
        # Each row starts and ends outside the mask, so its changes come in pairs.
        changes = np.flatnonzero(np.diff(turned.ravel()))
        return float(np.max(changes[1::2] - changes[::2], initial=0)) * _CHORD_STEP_MM

    length, degrees = max((longest_line(degrees), degrees) for degrees in _CHORD_TURNS_DEGREES)
    return [length, longest_line(degrees + 90)]


def _midline(brain: np.ndarray, spacing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A point and the normal of the plane about which the brain is most symmetric. Heads seldom lie straight."""
    steps = np.maximum(np.rint((np.count_nonzero(brain) * spacing.prod() / _SAMPLED_VOXELS) ** (1 / 3) / spacing), 1)
    points = np.argwhere(brain[tuple(slice(None, None, int(step)) for step in steps)]) * steps * spacing
    middle = points.mean(axis=0)

    def symmetry(normal: np.ndarray) -> float:
        mirrored = points - 2 * np.outer((points - middle) @ normal, normal)
        # The last term decides for no turn where turning gains nothing, as in a round head.
        return ndimage.map_coordinates(brain, (mirrored / spacing).T, order=0).mean() + 0.1 * normal[0]

    turns = Rotation.from_euler("yz", list(itertools.product(_HEAD_TURNS_DEGREES, repeat=2)), degrees=True)
    return middle, max(turns.apply([1, 0, 0]), key=symmetry)


def _side(share_on_right: float) -> str:
    if share_on_right < _BILATERAL_SHARE:
        return "left"
    return "right" if share_on_right > 1 - _BILATERAL_SHARE else "bilateral"
