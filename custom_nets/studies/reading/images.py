"""The one place where image files are read and written."""

import io
import math
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from isal import igzip, isal_zlib
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError

from custom_nets.core.errors import InputError, first_line
from custom_nets.core.writing import replacing

LPS_TO_RAS = np.diag([-1.0, -1, 1, 1])
MAX_VOXELS = 160_000_000
SPACING_LIMITS_MM = (0.1, 12.0)
_MILLIMETRES_PER_UNIT_CODE = {1: 1000.0, 3: 0.001}
_GEOMETRY_FIELDS = (
    *("qform_code", "quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
    *("sform_code", "srow_x", "srow_y", "srow_z"),
)
_UNREADABLE: tuple[Any, ...] = (
    *(OSError, EOFError, ValueError, TypeError, RuntimeError, OverflowError),
    *(zlib.error, isal_zlib.error, ImageFileError, HeaderDataError),
)


@dataclass(frozen=True, eq=False)
class Grid:
    """Where an image's voxels lie. The NIfTI ``header`` is kept so that outputs can repeat its geometry."""

    shape: tuple[int, ...]
    header: Any

    @classmethod
    def from_affine(cls, shape: tuple[int, ...], affine: np.ndarray) -> Grid:
        header = nib.Nifti1Header()
        header.set_data_shape(shape)
        header.set_qform(affine, "scanner")
        header.set_sform(affine, "scanner")
        header.set_xyzt_units("mm")
        return cls(shape, header)

    @property
    def affine(self) -> np.ndarray:
        """From voxel indices to RAS millimetres, whatever the file's unit."""
        scale = _MILLIMETRES_PER_UNIT_CODE.get(int(self.header["xyzt_units"]) % 8, 1.0)
        return np.diag([scale, scale, scale, 1.0]) @ self.header.get_best_affine()

    @property
    def spacing(self) -> np.ndarray:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def least_extent_mm(self) -> float:
        return float((self.spacing * self.shape).min())

    def header_problem(self) -> str | None:
        """Why viewers may disagree about where this image lies."""
        (qform, has_qform), (sform, has_sform) = self.header.get_qform(coded=True), self.header.get_sform(coded=True)
        if not has_qform and not has_sform:
            return "its header gives no orientation, so left and right are unknown"
        if (
            has_qform
            and has_sform
            and not np.allclose(qform[:3, :3], sform[:3, :3], atol=0.1 * abs(sform[:3, :3]).max())
        ):
            return "its header's qform and sform disagree; the sform was used"
        if has_sform and not np.allclose(self.header["pixdim"][1:4], np.linalg.norm(sform[:3, :3], axis=0), rtol=0.02):
            return "its header's voxel size and sform disagree; the sform was used"
        return None


def count_volumes(path: Path) -> int | None:
    """The number of 3D volumes in a file, from its header alone; ``None`` if that cannot be read."""
    try:
        return _split_shape(_open(path)[1])[1]
    except _UNREADABLE:
        return None


def read_grid(path: Path) -> Grid:
    """From the file's header alone."""
    try:
        opened, shape = _open(path)
        size = _checked_size(shape, path)
        return Grid(size, opened.header) if _is_nifti(path) else _itk_grid(opened, size)
    except _UNREADABLE as error:
        raise InputError(_why_unreadable(path, error)) from error


def read_image(path: Path) -> tuple[np.ndarray, Grid]:
    """A file's volumes (volume, x, y, z), scaled as its header says, and their grid."""
    try:
        opened, shape = _open(path)
        size = _checked_size(shape, path)
        voxels, grid = _read_nifti(path, opened, size) if _is_nifti(path) else _from_itk(opened.Execute(), size)
        return _checked_volumes(voxels, grid, shape, path)
    except _UNREADABLE as error:
        raise InputError(_why_unreadable(path, error)) from error


def read_image_in_memory(image: Any, source: object) -> tuple[np.ndarray, Grid]:
    """The same for a nibabel or SimpleITK image, which is left unchanged. ``source`` is named in errors."""
    import SimpleITK

    try:
        if isinstance(image, SimpleITK.Image):
            shape = (*image.GetSize(), image.GetNumberOfComponentsPerPixel())
            return _checked_volumes(*_from_itk(image, _checked_size(shape, source)), shape, source)
        if isinstance(image, nib.Nifti1Pair):
            # An image's affine can be newer than its header. A new image brings the two in line, as saving would.
            header = type(image)(image.dataobj, image.affine, image.header).header
            grid = Grid(_checked_size(image.shape, source), header)
            return _checked_volumes(np.asarray(image.dataobj), grid, image.shape, source)
    except _UNREADABLE as error:
        raise InputError(f"cannot read {source} ({first_line(error)}); load it again") from error
    kinds = "a path, a nibabel NIfTI image or a SimpleITK image"
    raise InputError(f"{source} is of type {type(image).__name__}; give {kinds}, so that its geometry is known")


def read_text_fields(path: Path) -> dict[str, str]:
    """The named fields in the header of an NRRD or MetaImage file that has been read before. NIfTI has none."""
    if _is_nifti(path):
        return {}
    reader = _open(path)[0]
    return {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}


def check_grid(affine: np.ndarray, source: object) -> None:
    spacing, (low, high) = np.linalg.norm(affine[:3, :3], axis=0), SPACING_LIMITS_MM
    if not (low <= spacing.min() <= spacing.max() <= high and abs(np.linalg.det(affine)) > 0.1 * spacing.prod()):
        found = " x ".join(f"{step:.3g}" for step in spacing)
        raise InputError(f"{source} has voxels of {found} mm, not a grid of {low} to {high} mm; correct its header")


def as_nifti(voxels: np.ndarray, grid: Grid) -> nib.Nifti1Image:
    """(x, y, z, ...) with the grid's geometry. No other field is copied: it might name the patient."""
    image_class = nib.Nifti2Image if isinstance(grid.header, nib.Nifti2Header) else nib.Nifti1Image
    header = image_class(voxels, affine=None, dtype=voxels.dtype).header
    for name in _GEOMETRY_FIELDS:
        header[name] = grid.header[name]
    header["pixdim"][:4] = grid.header["pixdim"][:4]
    header["xyzt_units"] = grid.header["xyzt_units"]
    return image_class(voxels, header.get_best_affine(), header)


def as_itk(voxels: np.ndarray, grid: Grid, to_world: np.ndarray = LPS_TO_RAS) -> Any:
    """(x, y, z) as a SimpleITK image. ``to_world`` is from RAS to the image's axes, by default ITK's usual LPS."""
    import SimpleITK

    image, affine = SimpleITK.GetImageFromArray(np.ascontiguousarray(voxels.T)), to_world @ grid.affine
    image.SetSpacing(grid.spacing.tolist())
    image.SetDirection((affine[:3, :3] / grid.spacing).ravel().tolist())
    image.SetOrigin(affine[:3, 3].tolist())
    return image


def write_image(path: Path, voxels: np.ndarray, grid: Grid) -> None:
    """As .nii.gz."""
    with replacing(path) as file:
        file.write(igzip.compress(as_nifti(voxels, grid).to_bytes(), compresslevel=1, mtime=0))


def _is_nifti(path: Path) -> bool:
    return path.name.lower().endswith((".nii", ".nii.gz"))


def _open(path: Path) -> tuple[Any, tuple[int, ...]]:
    """A reader that has seen the header only, and the shape that this claims."""
    if _is_nifti(path):
        image: Any = nib.load(path)
        return image, tuple(map(int, image.shape))
    import SimpleITK  # Slow to import, and most studies are NIfTI.

    reader = SimpleITK.ImageFileReader()
    reader.SetFileName(str(path))
    # ITK's own choice goes by the suffix, in lower case only.
    reader.SetImageIO({".mha": "MetaImageIO", ".mhd": "MetaImageIO"}.get(path.suffix.lower(), ""))
    reader.ReadImageInformation()
    return reader, (*reader.GetSize(), reader.GetNumberOfComponents())


def _split_shape(shape: tuple[int, ...]) -> tuple[tuple[int, ...], int, bool]:
    """The size of one volume, the number of volumes, and whether they run along the first axis."""
    if len(shape) < 3:
        raise ValueError("it is not a 3D image")
    if len(shape) == 4 and shape[0] <= 4 < shape[3]:
        return shape[1:], shape[0], True
    return shape[:3], math.prod(shape[3:]), False


def _checked_size(shape: tuple[int, ...], source: object) -> tuple[int, ...]:
    """The size of one volume, before any memory is taken for it."""
    size, volumes, _ = _split_shape(shape)
    if not 0 < math.prod(size) <= MAX_VOXELS or volumes > 4:
        limit = f"4 volumes of {MAX_VOXELS:,} voxels"
        raise InputError(f"{source} claims {'x'.join(map(str, shape))} voxels, and the limit is {limit}; crop it")
    return size


def _checked_volumes(voxels: np.ndarray, grid: Grid, shape: tuple[int, ...], source: object) -> tuple[np.ndarray, Grid]:
    grid.header_problem()  # Decodes the qform, which can be invalid too.
    if voxels.dtype.kind not in "iuf":
        raise InputError(f"{source} holds {voxels.dtype} voxels; save it with one real number for each voxel")
    check_grid(grid.affine, source)
    size, volumes, volumes_first = _split_shape(shape)
    if volumes_first:
        return voxels.reshape(volumes, *size), grid
    return np.moveaxis(voxels.reshape(*size, volumes), -1, 0), grid


def _read_nifti(path: Path, image: Any, size: tuple[int, ...]) -> tuple[np.ndarray, Grid]:
    length = image.dataobj.offset + math.prod(image.shape) * image.get_data_dtype().itemsize
    with igzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        content = file.read(length)
        # Gzip's checksum comes last and nibabel stops short of it, so a flipped bit would go unnoticed.
        while file.read(io.DEFAULT_BUFFER_SIZE):
            pass
    if len(content) < length:
        raise EOFError("it ends early")
    proxy = image.dataobj
    stored = np.ndarray(image.shape, proxy.dtype, content, proxy.offset, order="F")
    return nib.volumeutils.apply_read_scaling(stored, proxy.slope, proxy.inter), Grid(size, image.header)


def _from_itk(image: Any, size: tuple[int, ...]) -> tuple[np.ndarray, Grid]:
    import SimpleITK

    voxels = SimpleITK.GetArrayFromImage(image).T
    if image.GetNumberOfComponentsPerPixel() > 1:
        voxels = np.moveaxis(voxels, 0, -1)
    return voxels, _itk_grid(image, size)


def _itk_grid(image: Any, size: tuple[int, ...]) -> Grid:
    """Of an image, or of a reader that has seen its header."""
    axes = np.reshape(image.GetDirection(), (image.GetDimension(), -1)) * image.GetSpacing()
    in_lps = nib.affines.from_matvec(axes[:3, :3], image.GetOrigin()[:3])
    return Grid.from_affine(size, LPS_TO_RAS @ in_lps)


def _why_unreadable(path: Path, error: Exception) -> str:
    if not path.is_file():
        return f"{path} does not exist; check the path"
    if is_lfs_pointer(path):
        return f"{path} is a Git LFS pointer, not an image; run git lfs pull"
    return f"{path} is damaged or is not a NIfTI, MetaImage or NRRD image ({first_line(error)}); copy it again"


def is_lfs_pointer(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(23) == b"version https://git-lfs"
    except OSError:
        return False
