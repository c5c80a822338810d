"""The error that a user can put right."""

import errno
import re
from collections.abc import Iterable, Iterator

# PyTorch and ITK report it as a RuntimeError.
_NO_MEMORY = re.compile(r"(can.?t|cannot|failed to) allocate memory|out of memory|bad_alloc", re.I)
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class InputError(Exception):
    """Bad input. The message is one line for each fault: what is wrong, where, and the remedy."""

    def report(self) -> str:
        return "\n".join(f"error: {line}" for line in str(self).splitlines())


def raise_all(faults: Iterable[str]) -> None:
    """One error for all the ``faults``, if there are any."""
    if message := "\n".join(faults):
        raise InputError(message)


def input_error_behind(error: BaseException | None) -> InputError | None:
    """The :class:`InputError` that caused ``error``, if any. MONAI wraps errors in several layers of its own."""
    while error is not None and not isinstance(error, InputError):
        error = error.__cause__
    return error


def explain(error: BaseException | None) -> InputError | None:
    """The same, or one line for a lack of memory or a failure of the file system. ``None`` means a bug."""
    if known := input_error_behind(error):
        return known
    for cause in _chain(error):
        if isinstance(cause, MemoryError) or _NO_MEMORY.search(str(cause)):
            return InputError("there is not enough memory; close other programs, or use a machine with more")
        if isinstance(cause, OSError):
            remedy = "free some disk space, then run the same command again" if is_full_disk(cause) else "check it"
            return InputError(f"{cause.filename or 'a file'}: {cause.strerror or first_line(cause)}; {remedy}")
    return None


def is_full_disk(error: BaseException) -> bool:
    return any(isinstance(cause, OSError) and cause.errno in _NO_ROOM for cause in _chain(error))


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)


def first_line(error: BaseException) -> str:
    """A library's error, short enough to quote in ours."""
    return (str(error).strip() or type(error).__name__).splitlines()[0]
