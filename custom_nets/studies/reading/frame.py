"""The box around the brain, with its axes in RAS order. Going there and back moves voxels and changes none."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from nibabel.affines import from_matvec
from nibabel.orientations import apply_orientation, axcodes2ornt, inv_ornt_aff, io_orientation, ornt_transform

from custom_nets.core.morphology import Box
from custom_nets.studies.reading.images import Grid
from custom_nets.studies.reading.resampling import along_axes, obliquely


def regrid(voxels: np.ndarray, source: Grid, target: Grid, order: int, mode: str = "grid-constant") -> np.ndarray:
    """(x, y, z) on another grid of the same world space; exact where the two differ only in axis order.

    Args:
        order: 0 for the nearest voxel, 1 for linear interpolation.
        mode: ``"grid-constant"`` for zeros beyond the source, or ``"nearest"`` for its edge.
    """
    if (moved := reorder(voxels, source, target)) is not None:
        return moved
    turned, to_source = _in_axis_order(voxels, source, target)
    values = np.ascontiguousarray(turned, np.float32)
    if mode == "grid-constant":
        values, to_source = np.pad(values, 1), from_matvec(np.eye(3), [1, 1, 1]) @ to_source
    scales_only = _agree(to_source, from_matvec(np.diag(to_source.diagonal()[:3]), to_source[:3, 3]), target)
    values = (along_axes if scales_only else obliquely)(values, to_source, target.shape, order)
    return (values if voxels.dtype.kind == "f" else values.round()).astype(voxels.dtype, copy=False)


def reorder(voxels: np.ndarray, source: Grid, target: Grid) -> np.ndarray | None:
    """(x, y, z) in the target's axis order, or ``None`` unless the voxel centres coincide."""
    turned, to_source = _in_axis_order(voxels, source, target)
    return turned if turned.shape == target.shape and _agree(to_source, np.eye(4), target) else None


def _in_axis_order(voxels: np.ndarray, source: Grid, target: Grid) -> tuple[np.ndarray, np.ndarray]:
    """The voxels with their axes nearest to the target's, and the matrix from the target's indices to theirs."""
    to_target = np.linalg.inv(target.affine) @ source.affine
    change = io_orientation(to_target)
    return apply_orientation(voxels, change), np.linalg.inv(to_target @ inv_ornt_aff(change, source.shape))


def _agree(first: np.ndarray, second: np.ndarray, target: Grid) -> bool:
    """Whether two matrices take each of the target's voxels to the same place, to 1/100 of a voxel."""
    return bool((abs(first - second) @ [*target.shape, 1]).max() < 0.01)


@dataclass(frozen=True, eq=False)
class Frame:
    """``box`` indexes the ``grid``'s own axes."""

    grid: Grid
    box: Box

    @classmethod
    def whole(cls, grid: Grid) -> Frame:
        return cls(grid, tuple(slice(0, size) for size in grid.shape))

    @cached_property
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

    @property
    def own_grid(self) -> Grid:
        """That of the voxels which :meth:`crop` gives."""
        box = [self.box[axis] for axis in np.argsort(self._to_ras[:, 0])]
        return Grid.from_affine(tuple(int(axis.stop - axis.start) for axis in box), self.affine)

    def crop(self, voxels: np.ndarray) -> np.ndarray:
        """From (x, y, z) on the grid."""
        return apply_orientation(voxels[self.box], self._to_ras)

    def paste(self, cropped: np.ndarray) -> np.ndarray:
        """Back on the grid, with zeros outside the box."""
        voxels = np.zeros(self.grid.shape, cropped.dtype, order="F")
        voxels[self.box] = apply_orientation(cropped, ornt_transform(axcodes2ornt("RAS"), self._to_ras))
        return voxels
