"""Preparing the next things in threads while the caller works on this one."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any


def prefetch[T](prepare: Callable[[Any], T], items: Iterable[Any], threads: int = 1) -> Generator[Future[T]]:
    """A future for each item in turn. An error is raised by its own future, where MONAI's thread would swallow it."""
    pool, started = ThreadPoolExecutor(threads), deque[Future[T]]()
    try:
        for item in items:
            started.append(pool.submit(prepare, item))
            if len(started) > threads:
                yield started.popleft()
        while started:
            wait([started[0]])  # Or the last would be cancelled before the caller has asked for their results.
            yield started.popleft()
    finally:
        pool.shutdown(cancel_futures=True)
