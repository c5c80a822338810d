"""Registration error, Dice and time on raw DICOM studies built from labelled cases.

python -m benchmarks.raw_studies CASES FOLDER [--skull]    writes the studies and their results to FOLDER

The same thick slices, left in register and without a skull, go through the plain pipeline for comparison.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from nibabel.affines import apply_affine, from_matvec

from benchmarks.dicom_studies import PROTOCOL, random_motion, slab, sliced, write_series
from benchmarks.heads import padded_study, with_skull
from custom_nets import segment
from custom_nets.metrics.overlap import dice
from custom_nets.studies.discovery import find_studies
from custom_nets.studies.frame import bounding_box
from custom_nets.studies.images import Grid, read_image, write_image
from custom_nets.studies.labels import DEFAULT_SCHEME, SCHEMES
from custom_nets.studies.study import Study

SHAPE, SPACING = (256, 256, 23), (0.9, 0.9, 6.5)


def build(study: Study, folder: Path, skull: bool, seed: int) -> None:
    """The study must be in RAS at 1 mm, with labels 1, 2 and 4."""
    random, (images, brain, labels) = np.random.default_rng(seed), padded_study(study)
    regions = SCHEMES["brats2021"].to_regions(labels)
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


def scores(folder: Path) -> tuple[list[float], list[float], list[float], float]:
    """Each sequence's mean registration error over the brain, Dice raw and in register, and the raw run's seconds."""
    truth, started = np.load(folder / "truth.npz"), time.perf_counter()
    (result,) = segment(folder / "dicom", folder / "out", raw=True, case="raw")
    seconds = time.perf_counter() - started
    segment(folder / "still", folder / "out")
    errors = [
        float(
            np.linalg.norm(
                apply_affine(each["motion_ras_mm"] @ truth[name], truth["points"]) - truth["points"], axis=1
            ).mean()
        )
        for name, each in result["raw"]["sequences"].items()
        if name != "T1c"
    ]
    raw, still = (
        list(map(dice, SCHEMES[DEFAULT_SCHEME].to_regions(read_image(path)[0][0]), truth["regions"]))
        for path in (folder / "out" / case / f"{case}.nii.gz" for case in ("raw", "still"))
    )
    print(
        folder.name,
        np.round(errors, 2),
        np.round(raw, 3),
        np.round(still, 3),
        f"{seconds:.0f} s",
        result["review_reasons"],
        flush=True,
    )
    return errors, raw, still, seconds


def main(cases: str, folder: Path, skull: bool) -> None:
    studies = find_studies(cases)
    for seed, study in enumerate(studies):
        if not (folder / study.case / "truth.npz").exists():
            build(study, folder / study.case, skull, seed)
    errors, raw, still, seconds = zip(*(scores(folder / study.case) for study in studies), strict=True)
    print(f"registration error: median {np.median(errors):.2f} mm, largest {np.max(errors):.2f} mm")
    for name, table in (("raw", raw), ("in register", still)):
        print(f"Dice {name}: {np.mean(table, axis=0).round(3)}, mean {np.mean(table):.3f}")
    print(f"seconds: median {np.median(seconds):.0f}, most {max(seconds):.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--skull", action="store_true", help="put each brain into a real head; needs mricron-data")
    main(**vars(parser.parse_args()))
