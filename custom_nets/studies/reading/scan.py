"""A study's sequences in memory: on one grid, cropped to the brain and z-scored."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from custom_nets.core.errors import InputError
from custom_nets.core.morphology import bounding_box, dilate, sized_components
from custom_nets.studies.reading.frame import Frame, regrid, reorder
from custom_nets.studies.reading.images import Grid
from custom_nets.studies.study import Source, Study

EXTENT_LIMITS_MM = (16, 400)
_FEW_GAPS = 0.002


@dataclass(eq=False)
class Scan:
    """All arrays are (x, y, z) in ``frame``.

    Attributes:
        images: each sequence as float32, with mean 0 and deviation 1 in the brain and 0 outside it.
        brain: where at least half the sequences differ from their background.
        foregrounds: the same for each sequence alone, and ``foreground_ml`` its volume on the whole grid.
        review_reasons: reasons, in words, to look at the result of this study.
        slice_mm: the longest voxel edge in any sequence's own file.
        coverage: the share of the brain that each sequence shows. In the rest it is 0, as an absent sequence is.
    """

    study: Study
    frame: Frame
    images: dict[str, np.ndarray]
    brain: np.ndarray
    foregrounds: dict[str, np.ndarray]
    foreground_ml: dict[str, float]
    review_reasons: list[str] = field(default_factory=list)
    slice_mm: float = 0.0
    coverage: dict[str, float] = field(default_factory=dict)


def read_scan(study: Study) -> Scan:
    """The grid is that of T1c, or without it that of the first sequence. Errors name the case."""
    try:
        if study.problem:
            raise InputError(study.problem)
        return _read(study)
    except InputError as error:
        raise study.error(error) from error


def aligned_volumes(study: Study) -> tuple[dict[str, tuple[np.ndarray, np.ndarray]], Grid, dict[Path, Grid]]:
    """Each sequence's own intensities and its foreground on the study's grid; that grid; and each file's own."""
    return _read_aligned(study, lambda voxels, *_: voxels)


def _read_aligned[T](
    study: Study, keep: Callable[[np.ndarray, np.ndarray, Grid], T]
) -> tuple[dict[str, tuple[T, np.ndarray]], Grid, dict[Path, Grid]]:
    """The same with only what ``keep`` makes of the intensities, so that one file at a time is in memory."""
    files, kept, own_grids = {each.path: each for each in study.images.values()}, {}, {}
    reference = study.images[study.reference].path
    for path in sorted(files, key=lambda path: path != reference):
        volumes, own_grids[path] = files[path].read()
        for name in (name for name, source in study.images.items() if source.path == path):
            voxels, foreground = _on_grid(study.images[name], volumes, own_grids[path], own_grids[reference])
            kept[name] = keep(voxels, foreground, own_grids[reference]), foreground
        del volumes, voxels
    return {name: kept[name] for name in study.images}, own_grids[reference], {path: own_grids[path] for path in files}


def _packed(voxels: np.ndarray, foreground: np.ndarray, grid: Grid) -> Callable[[Frame], np.ndarray]:
    """Holds only the foreground's box, which is about a third of the grid. Calling it gives the voxels in a frame."""
    own = Frame(grid, bounding_box(foreground))
    inside = own.crop(voxels).copy("K")
    return lambda frame: inside if frame.box == own.box else frame.crop(own.paste(inside))


def _read(study: Study) -> Scan:
    volumes, grid, own_grids = _read_aligned(study, _packed)
    votes = sum(foreground.view(np.uint8) for _, foreground in volumes.values())
    brain = np.asarray(votes >= (len(volumes) + 1) // 2)
    frame = Frame(grid, bounding_box(brain))
    brain = np.ascontiguousarray(frame.crop(brain))
    extent, (low, high) = frame.spacing * brain.shape, EXTENT_LIMITS_MM
    if extent.min() < low or extent.max() > high:
        found = " x ".join(f"{length:.0f}" for length in extent)
        source = study.images[study.reference]
        raise InputError(f"the brain in {source} spans {found} mm, not {low} to {high}; check its header's spacing")

    foregrounds = {name: np.ascontiguousarray(frame.crop(mask)) for name, (_, mask) in volumes.items()}
    foreground_ml = {name: np.count_nonzero(mask) * frame.voxel_mm3 / 1000 for name, (_, mask) in volumes.items()}
    for name, mask in foregrounds.items():
        if _share(mask, brain) < 0.2:
            raise InputError(
                f"{study.images[name]} hardly overlaps the other sequences in space; register them to each other"
            )
    scanned = {name: brain & ~unscanned_part(mask, brain) for name, mask in foregrounds.items()}
    return Scan(
        study,
        frame,
        {n: z_score(volumes.pop(n)[0](frame), foregrounds[n], scanned[n], s) for n, s in study.images.items()},
        brain,
        foregrounds,
        foreground_ml,
        [f"{path.name}: {problem}" for path, own in own_grids.items() if (problem := own.header_problem())],
        max(float(own.spacing.max()) for own in own_grids.values()),
        {name: _share(mask, brain) for name, mask in scanned.items()},
    )


def _share(mask: np.ndarray, brain: np.ndarray) -> float:
    return float(np.count_nonzero(mask & brain) / np.count_nonzero(brain))


def unscanned_part(foreground: np.ndarray, brain: np.ndarray) -> np.ndarray:
    """Where a sequence lacks the ``brain``: in blank slices, and in thick gaps that reach the brain's surface.

    Its other gaps are dark tissue that was clipped to the background, such as the ventricles in FLAIR.
    """
    gaps = brain & ~foreground
    if np.count_nonzero(gaps) < _FEW_GAPS * np.count_nonzero(brain):
        return np.zeros_like(brain)
    parts, sizes = sized_components(~dilate(~gaps))
    at_surface = np.bincount(parts[dilate(~np.pad(brain, 1), 2)[1:-1, 1:-1, 1:-1]], minlength=len(sizes)) > 0
    unscanned = dilate((at_surface & (sizes > _FEW_GAPS * np.count_nonzero(brain)))[parts], 3)
    for across in ((1, 2), (0, 2), (0, 1)):
        unscanned |= ~foreground.any(axis=across, keepdims=True)
    return unscanned & gaps


def _on_grid(source: Source, volumes: np.ndarray, own_grid: Grid, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """One sequence and its foreground."""
    voxels = one_volume(source, volumes)
    foreground = foreground_of(voxels, source)
    if (moved := reorder(voxels, own_grid, grid)) is not None:
        return moved, regrid(foreground, own_grid, grid, order=0)
    # Dividing by the brain's share of each new voxel keeps the background's value from leaking into the brain.
    share = regrid(foreground.astype(np.float32), own_grid, grid, order=1)
    mixed = regrid(np.where(foreground, voxels, 0).astype(np.float32), own_grid, grid, order=1)
    return mixed / np.maximum(share, 0.5), share >= 0.5


def one_volume(source: Source, volumes: np.ndarray) -> np.ndarray:
    """The source's own among its file's ``volumes``."""
    if source.volume is None and len(volumes) > 1:
        raise InputError(f"{source} holds {len(volumes)} volumes where one sequence was expected; split it")
    if (source.volume or 0) >= len(volumes):
        raise InputError(f"{source.path} holds {len(volumes)} volumes, too few for its sequences; check the file")
    return volumes[source.volume or 0]


def background_of(voxels: np.ndarray) -> float:
    """Whatever value most corners have: zero, another constant, or NaN."""
    values, counts = np.unique(voxels[np.ix_(*[[0, -1]] * 3)], return_counts=True)
    return values[counts.argmax()]


def foreground_of(voxels: np.ndarray, source: Source) -> np.ndarray:
    background = background_of(voxels)
    foreground = ~np.isnan(voxels) if np.isnan(background) else voxels != background
    if voxels.dtype.kind == "f" and (bad := np.count_nonzero(foreground & ~np.isfinite(voxels))):
        raise InputError(f"{source} has {bad:,} NaN or infinite voxels; export it again")
    if not foreground.any():
        raise InputError(f"{source} is constant; export it again, or leave it out by --sequences")
    return foreground


def z_score(voxels: np.ndarray, foreground: np.ndarray, brain: np.ndarray, source: Source) -> np.ndarray:
    """float32, with mean 0 and deviation 1 in the ``brain``, and 0 outside it."""
    image, measured = np.array(voxels, np.float32, order="C"), foreground & brain
    values = image[measured]
    if not values.size or values.min() == values.max():
        raise InputError(f"{source} is constant inside the brain; export it again, or leave it out by --sequences")
    # A hole in this sequence alone is most often a dark voxel that was clipped to the background.
    image[~measured] = np.quantile(values[::16], 0.001)
    image -= values.mean(dtype=np.float64).astype(np.float32)
    image *= brain / values.std(dtype=np.float64).astype(np.float32)
    return image
