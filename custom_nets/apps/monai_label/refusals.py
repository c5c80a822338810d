"""How bad input reaches a client."""

from collections.abc import Iterator
from contextlib import contextmanager

from fastapi import HTTPException

from custom_nets.core.errors import explain


@contextmanager
def telling_the_client() -> Iterator[None]:
    """Slicer shows the message of this error. Of any other, MONAI Label sends a bare 500."""
    try:
        yield
    except Exception as error:
        if cause := explain(error):
            raise HTTPException(400, str(cause)) from error
        raise
