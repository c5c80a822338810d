"""The error that a user can put right."""

from collections.abc import Iterable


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


def first_line(error: BaseException) -> str:
    """A library's error, short enough to quote in ours."""
    return (str(error).strip() or type(error).__name__).splitlines()[0]
