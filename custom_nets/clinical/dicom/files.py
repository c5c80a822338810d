"""The DICOM files in a folder or zip archive, read where they lie: no copy of patient data is left on disk.

Paths often hold the patient's name, so no message here quotes one.
"""

import io
import logging
import os
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import pydicom
from pydicom import Dataset

from custom_nets.core.errors import InputError

MOST_FILES = 50_000
MOST_BYTES = 1 << 31
_UNREADABLE = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)

# Both libraries quote a tag that they find malformed, and that may be the patient's name or birth date.
warnings.filterwarnings("ignore", module="pydicom|highdicom")
logging.getLogger("pydicom").propagate = logging.getLogger("highdicom").propagate = False


@dataclass(frozen=True)
class DicomFile:
    """A file, or a ``member`` of the zip archive at ``path``."""

    path: Path
    member: str | None = None

    def content(self) -> bytes:
        with _reading():
            if self.member is None:
                return self.path.read_bytes()
            with zipfile.ZipFile(self.path) as archive:
                return archive.read(self.member)

    def dataset(self) -> Dataset:
        dataset = pydicom.dcmread(io.BytesIO(self.content()), force=True)
        dataset.file_meta.setdefault("TransferSyntaxUID", pydicom.uid.ImplicitVRLittleEndian)
        return dataset


def headers(root: Path) -> Iterator[tuple[DicomFile, Dataset]]:
    """Each DICOM file at or below ``root``, whatever its name, without its pixels."""
    with _reading():
        for count, (file, stream) in enumerate(_streams(root)):
            if count == MOST_FILES:
                raise InputError(f"the study has over {MOST_FILES:,} files; give one patient's examination")
            start = stream.read(132)
            # Old archives leave out the preamble, and start with the tags of group 2 or 8.
            if start[128:] == b"DICM" or start[:2] in (b"\x02\0", b"\x08\0"):
                stream.seek(0)
                try:
                    yield file, pydicom.dcmread(stream, stop_before_pixels=True, force=True)
                except _UNREADABLE:
                    raise
                except Exception:  # A lost slice shows as a gap in its series.
                    continue


def _streams(root: Path) -> Iterator[tuple[DicomFile, IO[bytes]]]:
    for path in _files(root):
        if path.suffix.lower() != ".zip" or path.name.startswith("._"):
            with path.open("rb") as stream:
                yield DicomFile(path), stream
            continue
        with zipfile.ZipFile(path) as archive:
            for entry in archive.infolist():
                if entry.file_size > MOST_BYTES:
                    raise InputError(f"the archive holds a file of over {MOST_BYTES >> 30} GB; leave that file out")
                with archive.open(entry) as stream:
                    yield DicomFile(path, entry.filename), stream


def _files(root: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise error

    if root.is_file():
        yield root
        return
    entered = set()
    for folder, subfolders, names in os.walk(root, onerror=refuse, followlinks=True):
        entered.add(os.path.realpath(folder))
        subfolders[:] = sorted(name for name in subfolders if os.path.realpath(Path(folder, name)) not in entered)
        yield from filter(Path.is_file, (Path(folder, name) for name in sorted(names)))


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except _UNREADABLE as error:
        reason = getattr(error, "strerror", None) or "a damaged or encrypted archive"
        raise InputError(f"cannot read the study's files ({reason}); check the path, or unpack them first") from None
