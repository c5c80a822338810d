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

from custom_nets import __version__
from custom_nets.errors import InputError, input_error_behind, raise_all
from custom_nets.files import replacing
from custom_nets.studies.label_files import regions_in_scan, schemes_of
from custom_nets.studies.labels import ET, TC, WT, LabelScheme
from custom_nets.studies.study import Study

logger = logging.getLogger(__name__)
_LANDMARKS_PER_REGION = 2000


@dataclass(frozen=True)
class CachedCase:
    """
    Attributes:
        file: float16 (5, x, y, z): the four sequences, then the number of regions that each voxel lies in.
        digest: of the contents of the study's files and of its label scheme.
        enhancing_share: of the tumour core's volume; 1 if there is no core.
    """

    study: Study
    file: Path
    digest: str
    enhancing_share: float

    def volumes(self) -> np.ndarray:
        """Mapped, not read, and closed when dropped: memory does not grow with the cohort."""
        return np.load(self.file, mmap_mode="r")

    def landmarks(self) -> list[np.ndarray]:
        """For each region that is present, a sample of its voxels' indices (n, 3)."""
        with np.load(self.file.with_suffix(".npz")) as stored:
            return [points for points in (stored[f"arr_{region}"] for region in (WT, TC, ET)) if len(points)]


def regions_from_depth(depth: torch.Tensor) -> torch.Tensor:
    """The cache's last channel (x, y, z) as boolean regions (3, x, y, z)."""
    return torch.stack([depth > region for region in (WT, TC, ET)])


class CaseCache:
    """Entries are named by content, scheme and settings, so a changed file never meets a stale one.

    Args:
        reading: from ``{"study"}`` to a checked ``{"scan"}``.
        to_model_grid: from ``{"scan", "truth"}`` to ``{"image", "truth"}``.
        settings: whatever else changes what those two return.
    """

    def __init__(
        self, folder: Path, reading: Callable, to_model_grid: Callable, label_scheme: str | None, settings: Any = None
    ) -> None:
        self.folder, self.reading, self.to_model_grid = folder, reading, to_model_grid
        self.label_scheme, self.settings = label_scheme, settings
        self._prepared: dict[str, CachedCase] = {}

    def prepare(self, studies: Sequence[Study]) -> list[CachedCase]:
        """Checks every case, and names all the bad ones at once."""
        new, problems = [study for study in studies if study.case not in self._prepared], []
        schemes = schemes_of([study for study in new if not study.problem], self.label_scheme)
        for study in tqdm(new, "Checking cases", unit="case", leave=False, disable=None if new else True):
            try:
                self._prepared[study.case] = self._entry(study, schemes)
            except Exception as error:
                if (cause := input_error_behind(error)) is None:
                    raise
                problems.append(str(study.error(cause)))
        raise_all(problems)
        return [self._prepared[study.case] for study in studies]

    def _entry(self, study: Study, schemes: Mapping[str, LabelScheme | InputError]) -> CachedCase:
        contents, scheme = study.contents(), schemes[study.case]
        if isinstance(scheme, InputError):
            raise scheme
        digest = _digest(contents, study.digest(study.label_file), scheme.name)
        file = self.folder / f"{_digest(digest, self.settings, __version__)}.npy"
        try:
            return _opened(study, file, digest)
        except (OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile):  # Absent or damaged.
            self._write(study, scheme, file)
            return _opened(study, file, digest)

    def _write(self, study: Study, scheme: LabelScheme, file: Path) -> None:
        data = self.reading({"study": study})
        for doubt in data["scan"].doubts:
            logger.warning("%s: %s", study.case, doubt)
        data = self.to_model_grid({**data, "truth": torch.from_numpy(regions_in_scan(data["scan"], scheme))})
        regions = data["truth"].numpy()
        volumes = torch.cat([data["image"].half(), data["truth"].sum(0, keepdim=True).half()]).numpy()
        points = [np.argwhere(region).astype(np.int16) for region in regions]
        with replacing(file) as stream:
            np.save(stream, volumes)
        with replacing(file.with_suffix(".npz")) as stream:
            sampled = [each[:: len(each) // _LANDMARKS_PER_REGION + 1] for each in points]
            np.savez(stream, *sampled, voxels=list(map(len, points)))


def _opened(study: Study, file: Path, digest: str) -> CachedCase:
    with np.load(file.with_suffix(".npz")) as stored:
        voxels = stored["voxels"]
    case = CachedCase(study, file, digest, voxels[ET] / voxels[TC] if voxels[TC] else 1.0)
    case.volumes(), case.landmarks()
    return case


def _digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]
