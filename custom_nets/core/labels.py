"""The three nested tumour regions, and the label values with which each data set writes them."""

from collections.abc import Container, Iterable
from dataclasses import dataclass

import numpy as np

from custom_nets.core.errors import InputError

# Whole tumour, tumour core, enhancing tumour: each lies inside the one before. Also every output's channel order.
REGIONS = ("WT", "TC", "ET")
WT, TC, ET = range(len(REGIONS))
REGION_NAMES = {"WT": "whole tumour", "TC": "tumour core", "ET": "enhancing tumour"}
# As QU-BraTS spells them in file names.
REGION_SUFFIXES = {"WT": "whole", "TC": "core", "ET": "enhance"}


@dataclass(frozen=True)
class LabelScheme:
    """The label values of each tissue. Where there are several, the first is the one that we write."""

    name: str
    oedema: tuple[int, ...]
    core: tuple[int, ...]
    enhancing: tuple[int, ...]
    not_tumour: tuple[int, ...] = (0,)

    @property
    def regions(self) -> tuple[str, ...]:
        """Those that the scheme tells apart. Inside the tumour the others are unknown, not empty."""
        return REGIONS if self.enhancing else REGIONS[:TC]

    @property
    def _by_depth(self) -> tuple[tuple[int, ...], ...]:
        return self.not_tumour, self.oedema, self.core, self.enhancing

    @property
    def values(self) -> frozenset[int]:
        return frozenset(value for tissue in self._by_depth for value in tissue)

    def to_regions(self, labels: np.ndarray) -> np.ndarray:
        """Label values (x, y, z) as boolean regions (3, x, y, z)."""
        depth = np.zeros(max(self.values) + 1, np.uint8)
        for level, tissue in enumerate(self._by_depth):
            depth[list(tissue)] = level
        nesting = depth[labels]
        return np.stack([nesting > region for region in (WT, TC, ET)])

    def to_labels(self, regions: np.ndarray) -> np.ndarray:
        """Nested boolean regions (3, x, y, z) as uint8 label values (x, y, z)."""
        return np.array([tissue[0] for tissue in self._by_depth if tissue], np.uint8)[
            regions.sum(axis=0, dtype=np.uint8)
        ]


SCHEMES = {
    scheme.name: scheme
    for scheme in (
        LabelScheme("brats2015", oedema=(2,), core=(1, 3), enhancing=(4,)),
        LabelScheme("brats2021", oedema=(2,), core=(1,), enhancing=(4,)),
        LabelScheme("brats2023", oedema=(2,), core=(1,), enhancing=(3,)),
        LabelScheme("brats2024", oedema=(2,), core=(1,), enhancing=(3,), not_tumour=(0, 4)),
        LabelScheme("decathlon", oedema=(1,), core=(2,), enhancing=(3,)),
        LabelScheme("whole_tumour", oedema=(1, 255), core=(), enhancing=()),
    )
}
DEFAULT_SCHEME = "brats2023"
_SAME_AS = {f"brats{year}": "brats2021" for year in range(2017, 2021)} | {
    "nnunet": "decathlon",
    "whole_tumor": "whole_tumour",
}


def scheme_named(name: str) -> LabelScheme:
    key = "_".join(str(name).lower().replace("-", " ").split())
    if (key := _SAME_AS.get(key, key)) not in SCHEMES:
        raise InputError(f"there is no label scheme {name!r}; choose one of {', '.join([*SCHEMES, *_SAME_AS])}")
    return SCHEMES[key]


def nest(regions: np.ndarray) -> np.ndarray:
    """Boolean regions (3, ...) with each grown to hold the next: what enhances is core, and core is tumour."""
    regions = regions.copy()
    for outer in reversed(range(len(regions) - 1)):
        regions[outer] |= regions[outer + 1]
    return regions


def visible_regions(regions: Iterable[str], sequences: Container[str]) -> tuple[str, ...]:
    """T1c defines enhancement, so without it there is none to measure or to learn."""
    return tuple(region for region in regions if region != "ET" or "T1c" in sequences)
