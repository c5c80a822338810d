"""DICOM files, alone or in a zip archive, read where they lie: no copy of patient data is left on disk.

Paths often hold the patient's name, so no message here quotes one.
"""

import io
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
from custom_nets.studies.finding.tree import starts_like_dicom

MOST_BYTES = 1 << 31
_UNREADABLE = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True)
class DicomFile:
    """A file, or a ``member`` of the zip archive at ``path``."""

    path: Path
    member: str | None = None

    @property
    def place(self) -> Path:
        """Its folder, or its archive."""
        return self.path.parent if self.member is None else self.path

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


def read_headers(path: Path) -> Iterator[tuple[DicomFile, Dataset]]:
    """The DICOM file at ``path``, or each in that zip archive, without its pixels. A damaged one's header is empty."""
    with _reading():
        for file, stream in _streams(path):
            name = Path(file.member or path).name.lower()
            if starts_like_dicom(stream.read(132)) and name != "dicomdir":
                stream.seek(0)
                try:
                    header: Dataset = pydicom.dcmread(stream, stop_before_pixels=True, force=True)
                except Exception:  # A lost slice shows as a gap in its series.
                    header = Dataset()
                yield file, header
            elif name.endswith((".dcm", ".ima")) and not name.startswith("."):
                yield file, Dataset()


def member_names(path: Path) -> list[str]:
    """Of the files in a zip archive that are not hidden; none for any other file."""
    if path.suffix.lower() != ".zip":
        return []
    with _reading(), zipfile.ZipFile(path) as archive:
        return [name for name in (Path(each).name for each in archive.namelist()) if not name.startswith(".")]


def _streams(path: Path) -> Iterator[tuple[DicomFile, IO[bytes]]]:
    if path.suffix.lower() != ".zip":
        with path.open("rb") as stream:
            yield DicomFile(path), stream
        return
    with zipfile.ZipFile(path) as archive:
        for entry in archive.infolist():
            if entry.file_size > MOST_BYTES:
                raise InputError(f"the archive holds a file of over {MOST_BYTES >> 30} GB; leave that file out")
            with archive.open(entry) as stream:
                yield DicomFile(path, entry.filename), stream


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except _UNREADABLE as error:
        reason = getattr(error, "strerror", None) or "a damaged or encrypted archive"
        raise InputError(f"cannot read the study's files ({reason}); check the path, or unpack them first") from None
