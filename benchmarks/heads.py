"""Composite heads: a real brain with its tumour, inside another person's real skull and scalp.

BraTS studies have no skull. The one used here is T1-weighted; its look in the other sequences is synthetic.
"""

from pathlib import Path

import numpy as np
from scipy import ndimage

from custom_nets.core.morphology import bounding_box
from custom_nets.studies.reading.images import read_image
from custom_nets.studies.study import Study

# From Debian's mricron-data: a head in RAS at 1 mm, and its brain.
HEAD, HEAD_BRAIN = (Path(f"/usr/share/mricron/templates/{name}.nii.gz") for name in ("ch2", "ch2bet"))
_PADDING = ((35, 35), (35, 35), (30, 25))
# The brightness of the scalp, and of the gap between brain and skull, as a share of the brain's.
_SCALP = {"T1": 1.0, "T1c": 1.2, "T2": 0.9, "FLAIR": 0.9}
_GAP = {"T1": 0.3, "T1c": 0.5, "T2": 1.2, "FLAIR": 0.2}


def padded_study(study: Study) -> tuple[dict[str, np.ndarray], np.ndarray, np.ndarray]:
    """The images, brain and labels of a study in RAS, at 1 mm and with just room for a skull around them."""

    def at_1mm(path: Path) -> np.ndarray:
        (voxels,), grid = read_image(path)
        return ndimage.zoom(voxels, grid.spacing, order=0, grid_mode=True, mode="nearest")

    images = {name: at_1mm(source.path) for name, source in study.images.items()}
    box = bounding_box(images["T1c"] != 0)
    images = {name: np.pad(image[box], _PADDING) for name, image in images.items()}
    return images, images["T1c"] != 0, np.pad(at_1mm(study.label_file)[box].astype(np.uint8), _PADDING)


def with_skull(images: dict[str, np.ndarray], brain: np.ndarray) -> dict[str, np.ndarray]:
    """Takes what :func:`padded_study` gives. The skull is stretched and bent until it fits the brain."""
    head = read_image(HEAD)[0][0].astype(np.float32)
    cavity = ndimage.binary_fill_holes(read_image(HEAD_BRAIN)[0][0] > 0)
    head /= np.median(head[cavity])
    (start, size), (own_start, own_size) = (
        np.array([[axis.start, axis.stop - axis.start] for axis in bounding_box(mask)]).T for mask in (cavity, brain)
    )
    zoom = size / own_size
    head, cavity = (
        ndimage.affine_transform(volume, zoom, start - own_start * zoom, brain.shape, order=1)
        for volume in (head, cavity.astype(np.float32))
    )
    # Each voxel takes the tissue that lies as far from the other brain as it does from this one. That brain's mask
    # is 2 mm tighter than those of BraTS.
    own, other = (ndimage.gaussian_filter(_distance(mask[::2, ::2, ::2]), 2) for mask in (brain, cavity > 0.5))
    outwards = np.array(np.gradient(other))
    shifts = outwards / np.maximum(np.linalg.norm(outwards, axis=0), 0.3) * (2 * (own - other) + 2)
    shifts = shifts.repeat(2, 1).repeat(2, 2).repeat(2, 3)[:, *map(slice, brain.shape)]
    scalp = ndimage.map_coordinates(head * (cavity < 0.5), np.indices(brain.shape, np.float32) + shifts, order=1)
    gap = ndimage.binary_dilation(brain)
    heads = {}
    for name, image in images.items():
        outside = np.where(gap, _GAP[name], scalp * _SCALP[name]) * np.median(image[brain])
        heads[name] = np.where(brain, image, outside).astype(np.float32)
    return heads


def _distance(mask: np.ndarray) -> np.ndarray:
    return (ndimage.distance_transform_edt(~mask) - ndimage.distance_transform_edt(mask)).astype(np.float32)
