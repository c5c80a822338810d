"""The cores and memory that this process may use. Containers and batch systems limit them through control groups."""

import math
from collections.abc import Iterator
from pathlib import Path

import psutil

_MEMBERSHIP, _HIERARCHIES = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def core_quota() -> float:
    """How many cores' worth of time; infinite without a quota."""
    quotas = _limits("", "cpu.max"), _limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    return min((quota / period for version in quotas for quota, period in version), default=math.inf)


def allowed_memory() -> int:
    """In bytes: what the machine has free, or a lower limit."""
    limits = [*_limits("", "memory.max"), *_limits("memory", "memory.limit_in_bytes")]
    return min([psutil.virtual_memory().available, *(limit for (limit,) in limits)])


def _limits(controller: str, *files: str) -> Iterator[list[int]]:
    """The numbers in these ``files`` of our group and of each above it. Version 2 has no name for a ``controller``."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controller in controllers.split(","):
            for each in (Path(group), *Path(group).parents):
                paths = [_HIERARCHIES / controller / each.relative_to("/") / name for name in files]
                words = [word for path in paths if path.exists() for word in path.read_text().split()]
                if words and all(word.isdigit() for word in words):  # No limit is "max" or -1.
                    yield list(map(int, words))
