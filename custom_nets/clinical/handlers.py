"""The files that only a raw study has: results on other sequences' grids, and DICOM SEG."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from custom_nets.clinical.dicom.seg import write_seg
from custom_nets.clinical.dicom.series import Series
from custom_nets.clinical.dicom.volumes import Volume
from custom_nets.core.errors import InputError
from custom_nets.core.labels import REGION_SUFFIXES, scheme_named
from custom_nets.core.sequences import parse_sequences, wanted_sequences
from custom_nets.handlers.images import PreparedHandler, StudyHandler
from custom_nets.inference.entropy import as_percent
from custom_nets.inference.keys import StudyData
from custom_nets.studies.reading.images import Grid, read_image, write_image


def other_grids(also_on: str | Iterable[str] | None, sequences: str | Iterable[str] | None) -> list[str]:
    names = [] if also_on is None else list(parse_sequences(also_on, "--also_on"))
    if unused := [name for name in names if name not in wanted_sequences(sequences)]:
        raise InputError(f"--also_on names {unused[0]}, which --sequences leaves out")
    return names


def on_grid_of(name: str, data: StudyData, maps: np.ndarray) -> np.ndarray:
    """Maps (n, x, y, z) in the scan's frame, interpolated to a sequence's own voxels."""
    # The padding lets them fade to zero beyond the frame.
    affine = data["scan"].frame.affine.copy()
    affine[:3, 3] -= affine[:3, :3].sum(axis=1)
    padded = np.pad(maps.astype(np.float32), [(0, 0), *[(1, 1)] * 3])
    source, target = Grid.from_affine(padded.shape[1:], affine), data["raw_scan"].registered(name).grid
    return np.stack([Volume(each, source).on(target) for each in padded])


class RawPreparedHandler(PreparedHandler):
    def sequences(self, data: StudyData) -> Iterator[tuple[str, np.ndarray]]:
        raw, scan = data["raw_scan"], data["scan"]
        grid = scan.frame.own_grid
        for name in raw.volumes:
            yield name, raw.registered(name).on(grid) * raw.registered(name).shows(grid)


class OtherGridsHandler(StudyHandler):
    """``<case>_on_<sequence>.nii.gz`` and its ``_unc_*`` maps, for each sequence in the setting ``also_on``."""

    def write(self, data: StudyData) -> None:
        case, scheme = data["scan"].study.case, scheme_named(self.output.settings["label_scheme"])
        for name in self.output.settings["also_on"] & data["raw_scan"].volumes.keys():
            start, grid = f"{self.output.staging(case) / case}_on_{name}", data["raw_scan"].volumes[name].grid
            write_image(Path(f"{start}.nii.gz"), scheme.to_labels(on_grid_of(name, data, data["regions"]) >= 0.5), grid)
            maps = as_percent(on_grid_of(name, data, next(iter(data["uncertainty"].values()))))
            for region, volume in zip(data["samples"].regions, maps, strict=False):
                write_image(Path(f"{start}_unc_{REGION_SUFFIXES[region]}.nii.gz"), volume, grid)


class SegHandler(StudyHandler):
    """For a DICOM study, each label file again as DICOM SEG: ``<case>.dcm`` and ``<case>_on_<sequence>.dcm``.

    A SEG that cannot be made is noted among the result's ``omissions``, and costs none of its other files.
    """

    def write(self, data: StudyData) -> None:
        study, result = data["scan"].study, data["result"]
        scheme, folder = scheme_named(data["label_scheme"]), self.output.staging(study.case)
        others = {f"{study.case}_on_{name}": name for name in self.output.settings["also_on"]}
        for stem, name in ({study.case: study.reference} | others).items():
            if isinstance(series := study.images.get(name), Series):
                labels = read_image(folder / f"{stem}.nii.gz")[0][0] if stem in others else data["labels"]
                regions = scheme.to_regions(labels)[: len(data["samples"].regions)]
                try:
                    write_seg(folder / f"{stem}.dcm", regions, series, result["review"], result["corrected"])
                except InputError as error:
                    result.setdefault("omissions", []).append(str(error))
