"""Preparing the next thing in a thread while the caller works on this one."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, pairwise
from typing import Any, TypeVar

T = TypeVar("T")


def prefetch(prepare: Callable[[Any], T], items: Iterable[Any]) -> Iterator[Future[T]]:
    """A future for each item in turn. An error is raised by its own future, where MONAI's thread would swallow it."""
    with ThreadPoolExecutor(1) as thread:
        started = (thread.submit(prepare, item) for item in items)
        for current, _ in pairwise(chain(started, [Future()])):
            yield current
