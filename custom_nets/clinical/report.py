"""The report of a raw study: it also shows the registration and the brain mask, to be checked by eye."""

from typing import Any

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from custom_nets.clinical.dicom.volumes import Volume
from custom_nets.handlers.report import ReportHandler, as_data_url
from custom_nets.inference.keys import StudyData
from custom_nets.studies.reading.images import Grid
from custom_nets.studies.reading.scan import Scan

_MASK_COLOUR, _EDGE_COLOUR = (255, 220, 0), (60, 170, 255)
_PIXEL_MM, _PIXELS = 0.9, 250
# The tissue further from the brain than this is left dark, so that no face shows.
_SHOWN_AROUND_MM = 15
# Axial, coronal and sagittal: the RAS axes that run down and across the picture, from their far ends, and the third.
_VIEWS = ((1, 0, 2), (2, 0, 1), (2, 1, 0))


class RawReportHandler(ReportHandler):
    template = "raw_study.html"

    def content(self, data: StudyData) -> dict[str, Any]:
        raw, scan = data["raw_scan"], data["scan"]
        middle = (np.array(scan.brain.shape) - 1) / 2
        focus = (
            ndimage.center_of_mass(data["regions"][0]) if data["regions"].any() else middle + 12 / scan.frame.spacing
        )
        # An axial view through the brain's middle, then three views through the tumour.
        planes = [_plane(scan, middle, middle, _VIEWS[0]), *(_plane(scan, middle, focus, view) for view in _VIEWS)]

        def strip(volume: Volume) -> np.ndarray:
            return np.hstack([(volume.on(plane) * volume.covers(plane))[..., 0] for plane in planes])

        brain = strip(raw.brain) >= 0.5
        near = ndimage.distance_transform_edt(~brain) * _PIXEL_MM <= _SHOWN_AROUND_MM
        images = {name: strip(raw.registered(name)) for name in raw.volumes}
        edges, outline = _edges(images[raw.study.reference], brain), brain & ~ndimage.binary_erosion(brain)
        strips = {}
        for name, image in images.items():
            low, high = image.min(), np.quantile(image[brain], 0.995) if brain.any() else image.max()
            grey = (np.clip((image - low) / max(high - low, 1e-9), 0, 1) * 255 * near).astype(np.uint8)
            pixels = np.repeat(grey[..., None], 3, axis=2)
            pixels[edges], pixels[outline] = _EDGE_COLOUR, _MASK_COLOUR
            strips[name] = as_data_url(pixels, "JPEG", quality=85, subsampling=0)
        return {**super().content(data), "strips": strips}


def _plane(scan: Scan, middle: np.ndarray, through: np.ndarray, view: tuple[int, int, int]) -> Grid:
    """One slice along the scan's axes, centred on ``middle`` but passing ``through`` another voxel."""
    axes = -(scan.frame.affine[:3, :3] / scan.frame.spacing)[:, view] * _PIXEL_MM
    centre = apply_affine(scan.frame.affine, np.where(np.arange(3) == view[2], through, middle))
    affine = np.eye(4)
    affine[:3] = np.column_stack([axes, centre - axes[:, :2].sum(axis=1) * (_PIXELS - 1) / 2])
    return Grid.from_affine((_PIXELS, _PIXELS, 1), affine)


def _edges(image: np.ndarray, brain: np.ndarray) -> np.ndarray:
    """Thin lines along the steepest changes inside the brain."""
    inner = ndimage.binary_erosion(brain, iterations=4)
    steepness, convex = ndimage.gaussian_gradient_magnitude(image, 2), ndimage.gaussian_laplace(image, 2) > 0
    steep = steepness > np.quantile(steepness[inner], 0.8) if inner.any() else inner
    return convex & ~ndimage.binary_erosion(convex) & steep & inner
