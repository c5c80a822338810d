"""Reading label files, and settling which scheme their values follow."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from custom_nets.core.errors import InputError
from custom_nets.core.labels import SCHEMES, WT, LabelScheme, scheme_named
from custom_nets.core.morphology import bounding_box
from custom_nets.studies.reading.frame import regrid
from custom_nets.studies.reading.images import Grid, read_image
from custom_nets.studies.reading.scan import Scan
from custom_nets.studies.study import Study


def read_labels(path: Path) -> tuple[np.ndarray, Grid]:
    """uint8 (x, y, z). A header's scale factor can leave 1.000015 for 1, so values are rounded."""
    volumes, grid = read_image(path)
    if len(volumes) > 1:
        raise InputError(f"{path} holds {len(volumes)} volumes; save the labels as one")
    voxels = volumes[0]
    whole = np.rint(voxels) if voxels.dtype.kind == "f" else voxels
    if not 0 <= whole.min() <= whole.max() <= 255 or (whole is not voxels and abs(voxels - whole).max() > 0.01):
        raise InputError(f"{path} holds values that are not labels; resample labels by nearest neighbour")
    return whole.astype(np.uint8), grid


def values_in(labels: np.ndarray) -> frozenset[int]:
    flat = labels.ravel(order="K")
    return frozenset({0, *np.unique(flat[flat > 0]).tolist()})


def settle_schemes(
    studies: Sequence[Study], values: Sequence[frozenset[int]], named: str | None, flag: str = "--label_scheme"
) -> list[LabelScheme | InputError]:
    """Each study's scheme, or why it has none: the stated one, or the one its names point to and its values fit.

    The remaining studies are judged together, and only one set of values settles them: exactly 1, 2 and 4.
    """
    for_all, usual = named and scheme_named(named).name, SCHEMES["brats2021"]
    stated = [SCHEMES.get(study.stated_scheme or for_all or "") for study in studies]

    def suggested(study: Study, own: frozenset[int]) -> LabelScheme | None:
        scheme = SCHEMES.get(study.scheme or "")
        return scheme if scheme and own <= scheme.values and not _is_mask_read_as_core(own, scheme) else None

    known = [scheme or suggested(*each) for scheme, *each in zip(stated, studies, values, strict=True)]  # type: ignore[arg-type]
    together = frozenset().union(*(own for own, scheme in zip(values, known, strict=True) if scheme is None))

    def settle(study: Study, own: frozenset[int], scheme: LabelScheme | None) -> LabelScheme | InputError:
        if scheme and own <= scheme.values:
            return scheme
        found = f"{study.label_file} has labels {sorted(own - {0})}"
        if scheme:
            source = "its label_scheme" if study.stated_scheme else flag
            return study.error(f"{found}, but {scheme.name} has {sorted(scheme.values - {0})}; correct {source}")
        if own == {0} or (together == usual.values and not _is_mask_read_as_core(own, usual)):
            return usual
        if own <= SCHEMES["whole_tumour"].values:
            return study.error(f"{found} only; for a mask of the whole tumour, add {flag} whole_tumour")
        if fitting := [name for name, each in SCHEMES.items() if own <= each.values]:
            return study.error(f"{found}, which could be {' or '.join(fitting)}; say which by {flag}")
        return study.error(f"{found}, which fit no scheme; renumber them as 1 necrotic core, 2 oedema, 3 enhancing")

    return list(map(settle, studies, values, known, strict=True))


def _is_mask_read_as_core(values: frozenset[int], scheme: LabelScheme) -> bool:
    """A file of 0 and 1 is far more often a mask of the whole tumour than a tumour that is all necrosis."""
    return values == {0, 1} and 1 in scheme.core


def schemes_of(
    studies: Sequence[Study], named: str | None, flag: str = "--label_scheme"
) -> dict[str, LabelScheme | InputError]:
    """The same by case, from the studies' label files. An unreadable file is its own study's error."""
    schemes: dict[str, LabelScheme | InputError] = {}
    readable, values = [], []
    for study in studies:
        try:
            values.append(values_in(read_labels(study.label_file)[0]))
            readable.append(study)
        except InputError as error:
            schemes[study.case] = study.error(error)
    settled = settle_schemes(readable, values, named, flag)
    return schemes | {study.case: scheme for study, scheme in zip(readable, settled, strict=True)}


def regions_in_scan(scan: Scan, scheme: LabelScheme, least_inside: float = 0.8) -> np.ndarray:
    """The study's expert regions, boolean (3, x, y, z) in the scan's frame. So much of them must lie in its brain."""
    labels, grid = read_labels(scan.study.label_file)
    regions = scheme.to_regions(scan.frame.crop(regrid(labels, grid, scan.frame.grid, order=0)))
    labelled_mm3 = np.count_nonzero(scheme.to_regions(labels[bounding_box(labels > 0)])[WT]) * grid.spacing.prod()
    if np.count_nonzero(regions[WT] & scan.brain) * scan.frame.voxel_mm3 < least_inside * labelled_mm3:
        raise scan.study.error(
            f"the tumour in {scan.study.label_file} lies outside the brain; register it to the images"
        )
    return regions
