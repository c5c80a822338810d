"""Labelled cases, checked and preprocessed once, then read from disk a patch at a time."""

import hashlib
import json
import logging
import zipfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from custom_nets.core.errors import InputError, input_error_behind, raise_all
from custom_nets.core.labels import ET, TC, WT, LabelScheme, visible_regions
from custom_nets.core.version import __version__
from custom_nets.core.writing import replacing
from custom_nets.inference.devices import gather, own_share
from custom_nets.inference.model_grid import resize
from custom_nets.studies.reading.label_files import regions_in_scan, schemes_of
from custom_nets.studies.study import Study

logger = logging.getLogger(__name__)
_SAMPLED_VOXELS = 2000


@dataclass(frozen=True)
class CachedCase:
    """
    Attributes:
        file: float16 (5, x, y, z): the four sequences, then the number of regions that each voxel lies in.
        digest: of the contents of the study's files and of its label scheme.
        regions: those that its labels and sequences tell. The others are unknown.
        sizes: of WT, TC and ET, in voxels.
    """

    study: Study
    file: Path
    digest: str
    regions: tuple[str, ...]
    sizes: tuple[int, ...]

    @property
    def enhancing_share(self) -> float:
        """Of the tumour core's volume; 1 if there is no core, or if that is not known."""
        return self.sizes[ET] / self.sizes[TC] if self.sizes[TC] and "ET" in self.regions else 1.0

    def volumes(self) -> torch.Tensor:
        """Mapped, not read, and closed when dropped: memory does not grow with the cohort."""
        return torch.from_numpy(np.load(self.file, mmap_mode="c"))

    def region_voxels(self) -> list[np.ndarray]:
        """For each region that is present, a sample of its voxels' indices (n, 3)."""
        with np.load(self.file.with_suffix(".npz")) as stored:
            return [points for points in (stored[f"arr_{region}"] for region in (WT, TC, ET)) if len(points)]


class ResidentCase(CachedCase):
    """A case that stays on a device, so that its patches are cut and augmented there."""

    def __init__(self, case: CachedCase, device: torch.device) -> None:
        super().__init__(**vars(case))
        self._volumes, self._region_voxels = case.volumes().to(device), case.region_voxels()

    def volumes(self) -> torch.Tensor:
        return self._volumes

    def region_voxels(self) -> list[np.ndarray]:
        return self._region_voxels


def regions_from_depth(depth: torch.Tensor) -> torch.Tensor:
    """The cache's last channel (x, y, z) as boolean regions (3, x, y, z)."""
    return torch.stack([depth > region for region in (WT, TC, ET)])


class CaseCache:
    """Entries are named by content, scheme and settings, so a changed file never meets a stale one.

    Args:
        preprocessing: from a ``study`` to its checked ``scan`` and ``image``.
        settings: whatever else changes its result.
    """

    def __init__(self, folder: Path, preprocessing: Callable, label_scheme: str | None, settings: Any = None) -> None:
        self.folder, self.preprocessing = folder, preprocessing
        self.label_scheme, self.settings = label_scheme, settings
        self._prepared: dict[str, CachedCase] = {}

    def prepare(self, studies: Sequence[Study]) -> list[CachedCase]:
        """Checks every case, and names all the bad ones at once. Under ``torchrun`` the processes share the work."""
        new, cases, problems = [study for study in studies if study.case not in self._prepared], {}, []
        schemes = schemes_of([study for study in new if not study.problem], self.label_scheme)
        for study in tqdm(own_share(new), "Checking cases", unit="case", leave=False, disable=None if new else True):
            try:
                cases[study.case] = self._entry(study, schemes)
            except Exception as error:
                if (cause := input_error_behind(error)) is None:
                    raise
                problems.append(str(study.error(cause)))
        shares = gather((cases, problems))
        raise_all(problem for _, found in shares for problem in found)
        self._prepared |= {name: case for share, _ in shares for name, case in share.items()}
        return [self._prepared[study.case] for study in studies]

    def _entry(self, study: Study, schemes: Mapping[str, LabelScheme | InputError]) -> CachedCase:
        contents, scheme = study.contents(), schemes[study.case]
        if isinstance(scheme, InputError):
            raise scheme
        digest = _digest(contents, study.digest(study.label_file), scheme.name)
        file = self.folder / f"{_digest(digest, self.settings, __version__)}.npy"
        try:
            return _open(study, file, digest, scheme)
        except OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile:  # Absent or damaged.
            self._write(study, scheme, file)
            return _open(study, file, digest, scheme)

    def _write(self, study: Study, scheme: LabelScheme, file: Path) -> None:
        data = self.preprocessing({"study": study})
        for reason in data["scan"].review_reasons:
            logger.warning("%s: %s", study.case, reason)
        image = data["image"]
        regions = resize(torch.from_numpy(regions_in_scan(data["scan"], scheme)), image.shape[1:]) >= 0.5
        volumes = torch.cat([image.half(), regions.sum(0, keepdim=True).half()]).numpy()
        points = [np.argwhere(region).astype(np.int16) for region in regions.numpy()]
        with replacing(file) as stream:
            np.save(stream, volumes)
        with replacing(file.with_suffix(".npz")) as stream:
            sampled = [each[:: len(each) // _SAMPLED_VOXELS + 1] for each in points]
            np.savez(stream, *sampled, voxels=list(map(len, points)))


def _open(study: Study, file: Path, digest: str, scheme: LabelScheme) -> CachedCase:
    regions = visible_regions(scheme.regions, study.images)
    with np.load(file.with_suffix(".npz")) as stored:
        case = CachedCase(study, file, digest, regions, tuple(stored["voxels"].tolist()))
    case.volumes(), case.region_voxels()
    return case


def _digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]
