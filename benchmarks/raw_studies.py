"""Registration error, Dice and time on raw DICOM studies built from labelled cases.

python -m benchmarks.raw_studies CASES FOLDER [--skull]    writes the studies and their results to FOLDER

The same thick slices, co-registered and without a skull, go through the plain pipeline for comparison.
"""

import argparse
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from nibabel.affines import apply_affine, from_matvec

from benchmarks.dicom_studies import PROTOCOL, random_motion, slab, sliced, write_series
from benchmarks.heads import padded_study, with_skull
from custom_nets import segment
from custom_nets.core.labels import DEFAULT_SCHEME, SCHEMES
from custom_nets.core.morphology import bounding_box
from custom_nets.core.overlap import dice
from custom_nets.studies.finding.discovery import find_studies
from custom_nets.studies.reading.images import Grid, read_image, write_image
from custom_nets.studies.reading.label_files import schemes_of
from custom_nets.studies.study import Study

SHAPE, SPACING = (256, 256, 23), (0.9, 0.9, 6.5)


def build(study: Study, folder: Path, skull: bool, seed: int) -> None:
    """The study must be in RAS at 1 mm."""
    random, (images, brain, labels) = np.random.default_rng(seed), padded_study(study)
    regions = schemes_of([study], None)[study.case].to_regions(labels)
    centre = np.array([(axis.start + axis.stop - 1) / 2 for axis in bounding_box(brain)])
    affine, heads = from_matvec(np.eye(3), -centre), with_skull(images, brain) if skull else images
    slices, origin = slab(np.zeros(3), SHAPE, SPACING, tilt=random.uniform(-15, 15)), np.zeros(3)
    motions = {name: np.eye(4) if name == "T1c" else random_motion(random, origin, 10, 10) for name in images}
    for name, motion in motions.items():
        write_series(folder / "dicom", sliced(heads[name], motion @ affine, slices, SHAPE), slices, PROTOCOL[name])
        still = sliced(images[name], affine, slices, SHAPE) * (sliced(brain, affine, slices, SHAPE) >= 0.5)
        write_image(folder / "still" / f"still_{name}.nii.gz", still, Grid.from_affine(SHAPE, slices))
    truth = [sliced(region, affine, slices, SHAPE) >= 0.5 for region in regions]
    points = apply_affine(affine, np.argwhere(brain)[::500])
    np.savez_compressed(folder / "truth", regions=truth, points=points, **motions)


@dataclass(frozen=True)
class Scores:
    """``errors`` has each sequence's mean over the brain, in millimetres; the other lists have one for each region."""

    errors: list[float]
    raw: list[float]
    co_registered: list[float]
    estimated: list[float]
    covered: list[bool]
    review_reasons: list[str]
    seconds: float


def scores(folder: Path) -> Scores:
    truth, started = np.load(folder / "truth.npz"), time.perf_counter()
    (result,) = segment(folder / "dicom", folder / "out", raw=True, case="raw")
    seconds, points = time.perf_counter() - started, truth["points"]
    segment(folder / "still", folder / "out", report=False)
    errors = [
        float(np.linalg.norm(apply_affine(each["motion_ras_mm"] @ truth[name], points) - points, axis=1).mean())
        for name, each in result["raw"]["sequences"].items()
        if name != "T1c"
    ]
    raw, co_registered = (
        list(map(dice, SCHEMES[DEFAULT_SCHEME].to_regions(read_image(path)[0][0]), truth["regions"], strict=True))
        for path in (folder / "out" / case / f"{case}.nii.gz" for case in ("raw", "still"))
    )
    figures, volumes = result["regions"].values(), truth["regions"].sum(axis=(1, 2, 3)) * np.prod(SPACING) / 1000
    low, high = np.transpose([each["volume_interval_ml"] or (np.nan, np.nan) for each in figures])
    estimated, covered = [each["estimated_dice"] or np.nan for each in figures], (low <= volumes) & (volumes <= high)
    return Scores(errors, raw, co_registered, estimated, covered.tolist(), result["review_reasons"], seconds)


def main(cases: str, folder: Path, skull: bool) -> None:
    table = defaultdict(list)
    for seed, study in enumerate(find_studies(cases)):
        if not (folder / study.case / "truth.npz").exists():
            build(study, folder / study.case, skull, seed)
        print(study.case, row := scores(folder / study.case), flush=True)
        for name, value in vars(row).items():
            table[name].append(value)
    for name in ("errors", "seconds"):
        print(f"{name}: median {np.median(table[name]):.2f}, largest {np.max(table[name]):.2f}")
    for name in ("raw", "co_registered", "estimated", "covered"):
        print(f"{name}: {np.mean(table[name], axis=0).round(3)}, mean {np.mean(table[name]):.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--skull", action="store_true", help="put each brain into a real head; needs mricron-data")
    main(**vars(parser.parse_args()))
