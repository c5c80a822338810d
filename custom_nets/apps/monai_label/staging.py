"""A study's files in a workspace: exact copies for the ensemble, and views for the annotator."""

from pathlib import Path

import numpy as np
from nibabel.affines import from_matvec
from scipy.linalg import polar

from custom_nets.studies.finding.names import stem
from custom_nets.studies.finding.served import sequence_files
from custom_nets.studies.reading.frame import regrid
from custom_nets.studies.reading.images import Grid, write_image
from custom_nets.studies.reading.scan import aligned_volumes, one_volume
from custom_nets.studies.study import Study


def view_file(image: Path, name: str) -> Path:
    """Slicer names a volume after its file, so the name says whose it is."""
    return image.parent / "views" / stem(image) / f"{stem(image)}_{name}.nii.gz"


def stage_images(study: Study, image: Path) -> None:
    """``image`` is the view of T1c, which MONAI Label lists. It comes last, so a listed study is complete."""
    for name, file in sequence_files(image).items():
        volumes, own_grid = study.images[name].read()
        write_image(file, one_volume(study.images[name], volumes), own_grid)
    aligned, grid, _ = aligned_volumes(study)
    shown = _unambiguous(grid)
    views = {name: regrid(np.nan_to_num(voxels), grid, shown, order=1) for name, (voxels, _) in aligned.items()}
    t1c = views.pop("T1c")
    for name, voxels in views.items():
        write_image(view_file(image, name), voxels, shown)
    write_image(image, t1c, shown)


def _unambiguous(grid: Grid) -> Grid:
    """Slicer drops a NIfTI file's shear and may prefer its qform, and would then draw the answer in the wrong place."""
    rotation, _ = polar(grid.affine[:3, :3] / grid.spacing)
    return Grid.from_affine(grid.shape, from_matvec(rotation * grid.spacing, grid.affine[:3, 3]))
