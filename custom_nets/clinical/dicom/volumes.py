"""A sequence's voxels and where they lie, from a DICOM series or an image file."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from nibabel.affines import from_matvec
from scipy import ndimage

from custom_nets.clinical.dicom.decoding import decode_frames, is_decodable
from custom_nets.clinical.dicom.files import DicomFile
from custom_nets.clinical.dicom.series import Series, Slice
from custom_nets.core.errors import InputError
from custom_nets.studies.reading.frame import regrid
from custom_nets.studies.reading.images import LPS_TO_RAS, MAX_VOXELS, Grid, check_grid, read_grid, read_image
from custom_nets.studies.reading.scan import background_of, one_volume
from custom_nets.studies.study import Source

# Scanners round positions. A slice that strays further, as a share of the slice spacing, is misplaced.
_POSITION_TOLERANCE = 0.1


@dataclass(frozen=True, eq=False)
class Volume:
    """float32 ``voxels`` (x, y, z) on a ``grid``. ``padding`` is 1 where some program filled in for missing data."""

    voxels: np.ndarray
    grid: Grid
    padding: np.ndarray | None = None

    def moved(self, motion: np.ndarray) -> Volume:
        """The same voxels after a rigid ``motion`` (4, 4) in RAS millimetres."""
        return replace(self, grid=Grid.from_affine(self.grid.shape, motion @ self.grid.affine))

    def on(self, grid: Grid) -> np.ndarray:
        """Interpolated linearly, after smoothing along any axis that is much finer than the new grid."""
        steps = abs(np.linalg.inv(self.grid.affine) @ grid.affine)[:3, :3].max(axis=1)
        blur = np.where(steps > 1.5, (steps - 1) / 2.355, 0)
        return regrid(ndimage.gaussian_filter(self.voxels, blur), self.grid, grid, order=1, mode="nearest")

    def covers(self, grid: Grid) -> np.ndarray:
        """Which voxels of ``grid`` lie in this volume's field of view."""
        to_own, axes = np.linalg.inv(self.grid.affine) @ grid.affine, np.indices(grid.shape, np.float32, sparse=True)
        inside = np.ones(grid.shape, bool)
        for row, size in zip(to_own.astype(np.float32), self.grid.shape, strict=False):
            inside &= (
                abs(row[0] * axes[0] + row[1] * axes[1] + (row[2] * axes[2] + row[3] - (size - 1) / 2)) <= size / 2
            )
        return inside

    def shows(self, grid: Grid) -> np.ndarray:
        """Which of those hold measurements, and not padding."""
        if self.padding is None:
            return self.covers(grid)
        return self.covers(grid) & (regrid(self.padding, self.grid, grid, order=0, mode="nearest") == 0)


def mask_on(grid: Grid, mask: np.ndarray, own_grid: Grid) -> np.ndarray:
    volume = Volume(mask.astype(np.float32), own_grid)
    return (volume.on(grid) >= 0.5) & volume.covers(grid)


def rescaled_grid(affine: np.ndarray, shape: Sequence[int], new_shape: Sequence[int] | np.ndarray) -> Grid:
    """The same extent with another number of voxels."""
    zoom = np.divide(shape, new_shape)
    return Grid.from_affine(tuple(map(int, new_shape)), affine @ from_matvec(np.diag(zoom), (zoom - 1) / 2))


def grid_of(source: Source) -> Grid:
    """From the headers alone."""
    return series_grid(source) if isinstance(source, Series) else read_grid(source.path)


def read_volume(source: Source) -> Volume:
    if isinstance(source, Series):
        volume = Volume(grid=series_grid(source), voxels=_pixels(source))
    else:
        volumes, grid = read_image(source.path)
        volume = Volume(np.nan_to_num(one_volume(source, volumes).astype(np.float32), posinf=0, neginf=0), grid)
    if volume.voxels.min() == volume.voxels.max():
        raise InputError(f"{source.name} is constant; export it again, or leave it out by --sequences")
    return replace(volume, padding=_padding(volume.voxels))


def _padding(voxels: np.ndarray) -> np.ndarray:
    """The constant background that reaches the border. Dark voxels enclosed by the head are measurements."""
    parts, count = ndimage.label(voxels == background_of(voxels))
    outer = np.zeros(count + 1, np.uint8)
    for axis in range(3):
        outer[parts.take([0, -1], axis)] = 1
    outer[0] = 0
    return outer[parts]


def series_grid(series: Series) -> Grid:
    """Its axes are the columns, the rows and the slices."""
    first, count = series.first, len(series.slices)
    for keyword in ("ImageOrientationPatient", "PixelSpacing", "Rows", "Columns"):
        values = [each.numbers(keyword) for each in series.slices]
        if len(set(map(len, values))) > 1 or not np.allclose(values, values[0], atol=5e-3):
            raise InputError(f"the slices of {series.name} differ in {keyword}; name another series by --series")
    positions = np.array([each.numbers("ImagePositionPatient") for each in series.slices])
    step = (positions[-1] - positions[0]) / max(count - 1, 1)
    if count < 2 or np.linalg.norm(np.diff(positions, axis=0), axis=1).min() < 0.01:
        raise InputError(f"{series.name} is not one stack of slices, each at its own place; name another by --series")
    strays = np.linalg.norm(positions - positions[0] - np.arange(count)[:, None] * step, axis=1)
    if strays.max() > _POSITION_TOLERANCE * np.linalg.norm(step):
        remedy = "export it again, or leave its sequence out by --sequences"
        raise InputError(f"the slices of {series.name} are unevenly spaced, as if some were missing; {remedy}")
    in_plane = first.numbers("ImageOrientationPatient").reshape(2, 3) * first.numbers("PixelSpacing")[::-1, None]
    shape = (int(first.number("Columns")), int(first.number("Rows")), count)
    if not 0 < np.prod(shape) <= MAX_VOXELS:
        raise InputError(f"{series.name} claims {np.prod(shape):,} voxels, and the limit is {MAX_VOXELS:,}")
    affine = LPS_TO_RAS @ from_matvec(np.column_stack([*in_plane, step]), positions[0])
    check_grid(affine, series.name)
    return Grid.from_affine(shape, affine)


def _pixels(series: Series) -> np.ndarray:
    @functools.lru_cache(maxsize=1)
    def frames(file: DicomFile) -> np.ndarray:
        dataset = file.dataset()
        if not is_decodable(syntax := dataset.file_meta.TransferSyntaxUID):
            raise InputError(
                f"{series.name} is stored as {syntax.name}, which cannot be decoded; export it uncompressed"
            )
        return decode_frames(dataset)

    def rescaled(each: Slice) -> np.ndarray:
        stored = frames(each.file)[each.frame].astype(np.float32)
        return stored * each.number("RescaleSlope", 1) + each.number("RescaleIntercept")

    try:
        return np.stack(list(map(rescaled, series.slices))).T
    except InputError, MemoryError:
        raise
    except Exception:  # Each decoder has errors of its own.
        raise InputError(f"the pixels of {series.name} are damaged or in colour; export it again") from None
