"""The box around the brain, with its axes in RAS order. Going there and back moves voxels and changes none."""

from dataclasses import dataclass

import numpy as np
from nibabel.affines import from_matvec
from nibabel.orientations import apply_orientation, axcodes2ornt, inv_ornt_aff, io_orientation, ornt_transform
from scipy import ndimage

from custom_nets.core.morphology import Box
from custom_nets.studies.reading.images import Grid


def regrid(voxels: np.ndarray, source: Grid, target: Grid, order: int, mode: str = "grid-constant") -> np.ndarray:
    """(x, y, z) on another grid of the same world space; exact where the two differ only in axis order."""
    if (moved := reorder(voxels, source, target)) is not None:
        return moved
    to_source = np.linalg.inv(source.affine) @ target.affine
    return ndimage.affine_transform(voxels, to_source, output_shape=target.shape, order=order, mode=mode)


def reorder(voxels: np.ndarray, source: Grid, target: Grid) -> np.ndarray | None:
    """(x, y, z) in the target's axis order, or ``None`` unless the voxel centres coincide to 1/100 of a voxel."""
    change = io_orientation(np.linalg.inv(target.affine) @ source.affine)
    moved = apply_orientation(voxels, change)
    offset = np.linalg.inv(target.affine) @ source.affine @ inv_ornt_aff(change, source.shape) - np.eye(4)
    return moved if moved.shape == target.shape and (abs(offset) @ [*target.shape, 1]).max() < 0.01 else None


@dataclass(frozen=True, eq=False)
class Frame:
    """``box`` indexes the ``grid``'s own axes."""

    grid: Grid
    box: Box

    @classmethod
    def whole(cls, grid: Grid) -> "Frame":
        return cls(grid, tuple(slice(0, size) for size in grid.shape))

    @property
    def _to_ras(self) -> np.ndarray:
        return io_orientation(self.grid.affine)

    @property
    def spacing(self) -> np.ndarray:
        """Millimetres along R, A and S."""
        return self.grid.spacing[np.argsort(self._to_ras[:, 0])]

    @property
    def voxel_mm3(self) -> float:
        return float(abs(np.linalg.det(self.grid.affine)))

    @property
    def affine(self) -> np.ndarray:
        """From indices in the frame to RAS millimetres."""
        corner = from_matvec(np.eye(3), [axis.start for axis in self.box])
        return self.grid.affine @ corner @ inv_ornt_aff(self._to_ras, [axis.stop - axis.start for axis in self.box])

    def crop(self, voxels: np.ndarray) -> np.ndarray:
        """From (x, y, z) on the grid."""
        return apply_orientation(voxels[self.box], self._to_ras)

    def paste(self, cropped: np.ndarray) -> np.ndarray:
        """Back on the grid, with zeros outside the box."""
        voxels = np.zeros(self.grid.shape, cropped.dtype, order="F")
        voxels[self.box] = apply_orientation(cropped, ornt_transform(axcodes2ornt("RAS"), self._to_ras))
        return voxels
