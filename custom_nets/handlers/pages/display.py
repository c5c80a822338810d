"""A study as its page shows it: 8-bit volumes on one grid, few enough voxels for a file that can be mailed."""

from dataclasses import dataclass, replace

import numpy as np

from custom_nets.core.sequences import SEQUENCES
from custom_nets.inference.entropy import as_percent
from custom_nets.inference.keys import StudyData
from custom_nets.studies.reading.frame import Frame

Voxel = tuple[int, ...]
# By the number of regions that a voxel lies in.
TISSUE_COLOURS = {1: "#56b4e9", 2: "#d55e00", 3: "#f0e442"}
BRAIN_COLOUR, EDGE_COLOUR, UNCERTAINTY_COLOUR = "#00e08a", "#9d7bff", "#ff32be"
_MOST_VOXELS = 6e6


@dataclass(frozen=True)
class Plane:
    """RAS axes. ``across`` and ``down`` run from their far ends, so the patient's right is on the picture's left."""

    normal: int
    across: int
    down: int
    sides: str

    def cut(self, volume: np.ndarray, through: Voxel) -> np.ndarray:
        return volume.transpose(self.normal, self.down, self.across)[through[self.normal], ::-1, ::-1]


_PLANES = {"axial": Plane(2, 0, 1, "RL"), "coronal": Plane(1, 0, 2, "RL"), "sagittal": Plane(0, 1, 2, "AP")}


class Display:
    """All volumes are (x, y, z) along R, A and S. They have the scan's own voxels, unless those are too many.

    Args:
        margin_mm: room to leave around the brain, as far as the label file reaches.

    Attributes:
        indices: along each axis, the index in the scan's frame of each voxel shown.
        slice_numbers: the same as slices of the label file, from 1, out of ``slice_counts``.
        planes: by name. They name no sides if the file's header leaves the orientation open.
        depth: the number of regions that each voxel lies in.
        uncertainty: from 0 to 100, of the least certain region.
    """

    def __init__(self, data: StudyData, margin_mm: float = 0) -> None:
        scan = self.scan = data["scan"]
        shape, margins = np.array(scan.brain.shape), np.ceil(margin_mm / scan.frame.spacing).astype(int)
        step_mm = scan.frame.spacing.min()
        while np.prod((shape + 2 * margins) / np.maximum(step_mm / scan.frame.spacing, 1)) > _MOST_VOXELS:
            step_mm *= 1.05
        self.spacing = np.maximum(scan.frame.spacing, step_mm)
        self.indices, self.slice_numbers, self.slice_counts = [], [], []
        for axis, step in enumerate(self.spacing / scan.frame.spacing):
            indices = np.floor(np.arange(step / 2 - margins[axis], shape[axis] + margins[axis], step)).astype(int)
            numbers, count = _number_slices(scan.frame, axis, indices)
            in_file = (numbers >= 1) & (numbers <= count)
            self.indices.append(indices[in_file])
            self.slice_numbers.append(numbers[in_file].tolist())
            self.slice_counts.append(count)

        unsure = {name: replace(plane, sides="??") for name, plane in _PLANES.items()}
        self.planes = unsure if scan.frame.grid.header_problem() else _PLANES
        self.brain = self._pad(self._thin(scan.brain))
        self.depth = self._pad(self._thin(data["regions"]).sum(axis=0, dtype=np.uint8))
        self.region_uncertainty = next(iter(data["uncertainty"].values()))
        self.uncertainty = self._pad(np.max([as_percent(self._thin(each)) for each in self.region_uncertainty], axis=0))
        self.windows = {
            name: _choose_window(scan.images[name], scan.brain) for name in SEQUENCES if name in scan.images
        }
        self.images = {
            name: self._pad(self.to_grey(name, self._thin(scan.images[name]))) * self.brain for name in self.windows
        }

    @property
    def main_sequence(self) -> str:
        """The one that shows the whole tumour best."""
        return next(name for name in ("FLAIR", "T2", "T1c", "T1") if name in self.images)

    def to_grey(self, sequence: str, z_scores: np.ndarray) -> np.ndarray:
        black, white = self.windows[sequence]
        grey = z_scores - black
        grey *= 255 / (white - black)
        return grey.clip(0, 255, out=grey).astype(np.uint8)

    def locate(self, index: np.ndarray) -> Voxel:
        """The voxel shown that is nearest to an index in the scan's frame."""
        return tuple(int(abs(indices - at).argmin()) for indices, at in zip(self.indices, index, strict=True))

    def _thin(self, volumes: np.ndarray) -> np.ndarray:
        """The voxels of (..., x, y, z) in the scan's frame that are shown."""
        for axis, indices in enumerate(self.indices, start=-3):
            if len(inside := indices[(indices >= 0) & (indices < volumes.shape[axis])]) < volumes.shape[axis]:
                volumes = volumes.take(inside, axis)
        return volumes

    def _pad(self, volume: np.ndarray) -> np.ndarray:
        """With zeros in the margin."""
        ends = zip(self.indices, self.scan.brain.shape, strict=True)
        return np.pad(np.ascontiguousarray(volume), [((at < 0).sum(), (at >= size).sum()) for at, size in ends])


def _choose_window(z_scores: np.ndarray, brain: np.ndarray) -> tuple[float, float]:
    """The z-scores of black and white. Bright enhancement keeps its detail, and white matter is never white."""
    darkest, brightest = np.quantile(z_scores[::3, ::3][brain[::3, ::3]], (0.0005, 0.9995)).tolist()
    return max(darkest, -5), max(brightest, 3)


def _number_slices(frame: Frame, axis: int, indices: np.ndarray) -> tuple[np.ndarray, int]:
    to_file = np.rint(np.linalg.inv(frame.grid.affine) @ frame.affine).astype(int)
    file_axis = abs(to_file[:3, axis]).argmax()
    return to_file[file_axis, axis] * indices + to_file[file_axis, 3] + 1, frame.grid.shape[file_axis]
