"""Poorer copies of labelled scans, from which a calibration learns what thick slices and missing sequences cost."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from monai.transforms import Transform
from nibabel.affines import from_matvec

from custom_nets.core.options import count
from custom_nets.inference.devices import own_share
from custom_nets.inference.keys import StudyData
from custom_nets.inference.model_grid import ToModelGridd
from custom_nets.networks import Ensemble
from custom_nets.studies.reading.frame import Frame
from custom_nets.studies.reading.images import Grid
from custom_nets.studies.reading.scan import Scan, z_score
from custom_nets.studies.study import Study

_SLICES_MM = (5, 3, 7)


@dataclass(frozen=True)
class Degradation:
    """The sequences to keep, and the least thickness of the axial slices."""

    sequences: tuple[str, ...]
    slice_mm: float = 0


def with_degraded_copies(studies: Sequence[Study] | None, copies: int, ensemble: Ensemble) -> list[StudyData]:
    """The pipeline's input: each study, then its copies. The first has thick slices; the others lack sequences too.

    The studies take the thicknesses and the subsets in rotation, so that a few copies of each cover them all.
    """
    items: list[StudyData] = []
    subsets: dict[tuple[str, ...], Iterator[tuple[str, ...]]] = {}
    for number, study in enumerate(studies or []):
        own = tuple(study.images)
        fewer = (subset for size in range(len(own) - 1, 0, -1) for subset in itertools.combinations(own, size))
        usable = [subset for subset in fewer if any(member.accepts(subset) for member in ensemble.member_list())]
        rotation = subsets.setdefault(own, itertools.cycle(usable or [own]))
        items.append({"study": study})
        for copy in range(count(copies, "--degraded_copies", 0) * (study.problem is None)):
            slice_mm = _SLICES_MM[(number + copy) % len(_SLICES_MM)] * (copy == 0 or (number + copy) % 3 == 0)
            items.append({"study": study, "degradation": Degradation(next(rotation) if copy else own, slice_mm)})
    return list(own_share(items))


class DegradeScand(Transform):
    """Applies any ``degradation`` to ``scan``, and makes ``image`` again from that."""

    def __call__(self, data: StudyData) -> StudyData:
        if (degradation := data.get("degradation")) is None:
            return data
        # A raw study's images may have renamed or dropped a sequence since its copies were planned.
        kept = {name: image for name, image in data["scan"].images.items() if name in degradation.sequences}
        scan = replace(data["scan"], images=kept or data["scan"].images)
        return ToModelGridd()({**data, "scan": thicken(scan, round(degradation.slice_mm / scan.frame.spacing[2]))})


def thicken(scan: Scan, slices: int) -> Scan:
    """With so many axial slices averaged into one, and z-scored again."""
    if slices < 2:
        return scan
    x, y, z = scan.brain.shape

    def average(volume: np.ndarray) -> np.ndarray:
        return np.pad(volume, [(0, 0), (0, 0), (0, -z % slices)]).reshape(x, y, -1, slices).mean(-1, dtype=np.float32)

    share = average(scan.brain)
    brain, affine = share >= 0.5, scan.frame.affine @ from_matvec(np.diag([1, 1, slices]), [0, 0, (slices - 1) / 2])
    images = {
        n: z_score(average(v) / share.clip(0.5), brain, brain, scan.study.images[n]) for n, v in scan.images.items()
    }
    frame = Frame.whole(Grid.from_affine(brain.shape, affine))
    return replace(
        scan, images=images, brain=brain, frame=frame, slice_mm=max(scan.slice_mm, float(frame.spacing.max()))
    )
