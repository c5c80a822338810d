"""A study from the images that a Python caller gives: paths, or images in memory."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from custom_nets.core.errors import InputError
from custom_nets.core.options import user_path
from custom_nets.core.sequences import SEQUENCES, takes_available, wanted_sequences
from custom_nets.studies.finding.names import patient_of
from custom_nets.studies.reading.images import Grid, read_image_in_memory
from custom_nets.studies.study import Source, Study


@dataclass(frozen=True)
class ImageInMemory(Source):
    """Its ``path`` is only a name for messages."""

    image: Any = field(default=None, compare=False, repr=False)

    def read(self) -> tuple[np.ndarray, Grid]:
        return read_image_in_memory(self.image, self)

    @property
    def place(self) -> str:
        return "memory"


class GivenStudy(Study):
    def digest(self, path: Path) -> str:
        """For an image in memory, that of its voxels and their geometry."""
        source = next(each for each in self.images.values() if each.path == path)
        if not isinstance(source, ImageInMemory):
            return super().digest(path)
        volumes, grid = source.read()
        return hashlib.sha256(volumes.tobytes("F") + grid.affine.tobytes() + str(grid.shape).encode()).hexdigest()


def make_study(case: str, images: Mapping[str, Any], sequences: str | Iterable[str] | None) -> Study:
    """``images`` are by sequence, and ``None`` where there is none. ``sequences`` is the option of that name."""
    wanted = [name for name in SEQUENCES if name in wanted_sequences(sequences)]
    sources = {name: _as_source(name.lower(), images[name]) for name in wanted if images[name] is not None}
    missing = [name.lower() for name in wanted if name not in sources]
    if not sources:
        raise InputError(f"{case}: there are no images; give {', '.join(missing)}")
    if missing and not takes_available(sequences):
        raise InputError(f"{case}: no {' or '.join(missing)}; give it, or use Segmenter(sequences='available')")
    return GivenStudy(case, sources, patient=patient_of(case))


def _as_source(keyword: str, image: Any) -> Source:
    if isinstance(image, str | os.PathLike):
        return Source(user_path(image, keyword))
    return ImageInMemory(Path(f"<{keyword}>"), image=image)
