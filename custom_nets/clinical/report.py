"""The report of a raw study: it also shows the tissue around the brain mask, so that a cut into the brain shows."""

import numpy as np

from custom_nets.clinical.dicom.volumes import Volume
from custom_nets.core.morphology import neighbourhood
from custom_nets.handlers.pages.display import Display
from custom_nets.handlers.report import ReportHandler
from custom_nets.inference.keys import StudyData

# The tissue further from the brain than this is left out of the file, so that no face can be made from it.
_SHOWN_AROUND_MM = 10
_STEP_MM = 2


class RawReportHandler(ReportHandler):
    template = "raw_study.html"

    def prepare_display(self, data: StudyData) -> Display:
        display = Display(data, _SHOWN_AROUND_MM)
        rim = np.flatnonzero(_find_rim(display))
        around, inside = _to_scan_frame(display, rim), _to_scan_frame(display, np.flatnonzero(display.brain)[::37])
        for name, image in display.images.items():
            volume = data["raw_scan"].registered(name)
            to_volume = np.linalg.inv(volume.grid.affine) @ display.scan.frame.affine
            brain = _look_up(volume, to_volume, inside)
            z_scores = (_look_up(volume, to_volume, around) - np.nanmean(brain)) / np.nanstd(brain)
            image.reshape(-1)[rim] = display.to_grey(name, np.fmax(z_scores, -np.inf))
        return display


def _find_rim(display: Display) -> np.ndarray:
    """Measured on coarse voxels, which is several times faster."""
    steps = np.maximum(np.rint(_STEP_MM / display.spacing), 1).astype(int)
    coarse = display.brain[*(slice(None, None, step) for step in steps)]
    near = neighbourhood(coarse, tuple(display.spacing * steps), _SHOWN_AROUND_MM)
    for axis, (step, size) in enumerate(zip(steps, display.brain.shape, strict=True)):
        near = near.take(np.arange(size) // step, axis)
    return near & ~display.brain


def _to_scan_frame(display: Display, flat: np.ndarray) -> np.ndarray:
    """(3, n) from flat indices of the display."""
    voxels = np.unravel_index(flat, display.brain.shape)
    return np.stack([indices.astype(np.float32)[at] for indices, at in zip(display.indices, voxels, strict=True)])


def _look_up(volume: Volume, to_volume: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The nearest voxel to each of the ``points`` (3, n); NaN beyond the field of view. SciPy takes twice as long."""
    affine = to_volume.astype(np.float32)
    indices = np.rint(affine[:3, :3] @ points + affine[:3, 3:]).astype(np.int32)
    within = indices.clip(0, np.array(volume.grid.shape, np.int32)[:, None] - 1)
    return np.where((within == indices).all(axis=0), volume.voxels[*within], np.float32("nan"))
