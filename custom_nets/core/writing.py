"""Writing files so that none is ever half written, and no one else's is replaced."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from custom_nets.core.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of ``path`` once it is complete and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        if error.filename:
            raise
        # A failed write names no file, and NumPy's has no error number either.
        raise OSError(error.errno or errno.ENOSPC, error.strerror or "the write was cut short", str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """As UTF-8. A file name that is not valid Unicode is escaped, not fatal."""
    with replacing(path) as file:
        file.write(text.encode(errors="backslashreplace"))


def copy_file(source: Path, target: Path) -> None:
    """Contents only: an installation may be read-only, and the copy must not be."""
    with source.open("rb") as original, replacing(target) as copy:
        shutil.copyfileobj(original, copy)


def refuse_to_replace(path: Path, mark: str) -> None:
    """Raises if ``path`` is someone else's file: ours have ``mark`` near their start."""
    if path.exists():
        with path.open("rb") as file:
            if mark.encode() not in file.read(1000):
                raise InputError(f"{path} is not our output; move it away, or choose another --output_dir")
