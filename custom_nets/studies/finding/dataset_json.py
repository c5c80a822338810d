"""The dataset.json of the Medical Segmentation Decathlon and of nnU-Net."""

import json
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from custom_nets.core.errors import InputError, first_line
from custom_nets.core.labels import SCHEMES
from custom_nets.core.sequences import parse_sequences


@dataclass(frozen=True)
class DatasetDescription:
    channel_order: tuple[str, ...] | None = None
    scheme: str | None = None
    problem: str | None = None


def describe_folder(folder: Path) -> DatasetDescription:
    """What the dataset.json in ``folder``, or up to two levels above it, says about the images there."""
    files = (parent / "dataset.json" for parent in (folder, *folder.parents[:2]))
    if (path := next(filter(Path.is_file, files), None)) is None:
        return DatasetDescription()
    status = path.stat()
    return _describe(path, (status.st_ino, status.st_size, status.st_ctime_ns))


@lru_cache
def _describe(path: Path, _version: object) -> DatasetDescription:
    """Once for each version of the file: every study asks, and the file may list them all."""
    try:
        content = json.loads(path.read_bytes())
        channels = content.get("channel_names") or content.get("modality") or {}
        order = [channels[str(index)] for index in range(len(channels))]
        scheme = _scheme(content.get("labels", {}))
        return DatasetDescription(parse_sequences(order, str(path)) if order else None, scheme)
    except InputError as error:
        return DatasetDescription(problem=str(error))
    except (OSError, ValueError, LookupError, AttributeError, TypeError) as error:
        return DatasetDescription(problem=f"cannot understand {path} ({first_line(error)}); repair it or move it away")


def _scheme(labels: dict[str, Any]) -> str | None:
    """From ``{"1": "edema"}`` (Decathlon), ``{"edema": 1}`` or ``{"tumor core": [2, 3]}`` (nnU-Net)."""
    values: dict[str, set[int]] = {}
    for key, value in labels.items():
        name, numbers = (value, key) if key.isdigit() else (key, value)
        values[name.lower()] = set(map(int, numbers if isinstance(numbers, list) else [numbers]))

    def named(*words: str, unless: str = "\0") -> set[int]:
        return set().union(*(v for name, v in values.items() if any(w in name for w in words) and unless not in name))

    oedema = named("edema", "snfh") or named("whole") - named("core")
    tissues = (oedema, named("enhancing", unless="non"), {0} | named("cavity"))
    for scheme in sorted(SCHEMES.values(), key=lambda scheme: len(scheme.values)):
        if tissues == (set(scheme.oedema), set(scheme.enhancing), set(scheme.not_tumour)):
            return scheme.name
    return None
