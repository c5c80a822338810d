"""Brain extraction on a real head, and on composite heads whose real tumours touch the brain's surface.

python -m benchmarks.brain_extraction CASES [--robex FOLDER]    FOLDER holds runROBEX.sh, to compare with

The cases must be in RAS. Their own slices are kept, so thick ones stay thick. Each tumour is tried again
with its outermost 14% cut from the mask, as much as deepbet has cut in real heads.
"""

import argparse
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from scipy import ndimage

from benchmarks.heads import HEAD, HEAD_BRAIN, padded_study, with_skull
from custom_nets.clinical.preparation.brain import extract_brain, lesion_beyond
from custom_nets.core.overlap import dice
from custom_nets.studies.finding.discovery import find_studies
from custom_nets.studies.reading.images import Grid, read_image, write_image


def robex(folder: Path, head: np.ndarray) -> np.ndarray:
    with tempfile.TemporaryDirectory() as scratch:
        files = [Path(scratch, f"{name}.nii.gz") for name in ("head", "brain", "mask")]
        write_image(files[0], head, Grid.from_affine(head.shape, np.eye(4)))
        subprocess.run(["bash", folder / "runROBEX.sh", *files], check=True, capture_output=True)
        return read_image(files[2])[0][0] > 0


def heads(cases: str) -> Iterator[tuple[str, list[np.ndarray], np.ndarray, np.ndarray | None]]:
    """Each one's name; its T1-weighted image, then any FLAIR; its brain; and its tumour."""
    yield "real head", [read_image(HEAD)[0][0].astype(np.float32)], read_image(HEAD_BRAIN)[0][0] > 0, None
    for study in (study for study in find_studies(cases, "T1c,FLAIR") if not study.problem):
        images, brain, labels = padded_study(study)
        yield study.case, list(with_skull(images, brain).values()), brain, labels > 0


def restoration(found: np.ndarray, images: list[np.ndarray], brain: np.ndarray, tumour: np.ndarray) -> str:
    added = np.any([lesion_beyond(found, image) for image in images], axis=0)
    kept = f"tumour kept {found[tumour].mean():.1%}, once restored {(found | added)[tumour].mean():.1%}"
    return f"{kept}; {added.sum() / 1000:.1f} mL added, {(added & ~brain).sum() / 1000:.1f} mL of it not brain"


def outermost(tumour: np.ndarray, brain: np.ndarray) -> np.ndarray | None:
    """``None`` for a tumour that lies too deep to be cut."""
    depth = ndimage.distance_transform_edt(brain)
    return tumour & (depth <= cut_mm) if (cut_mm := np.quantile(depth[tumour], 0.14)) <= 10 else None


def main(cases: str, robex_folder: Path | None) -> None:
    tools: dict[str, Callable] = {"deepbet": extract_brain} | (
        {"ROBEX": partial(robex, robex_folder)} if robex_folder else {}
    )
    for name, images, brain, tumour in heads(cases):
        for tool, extract in tools.items():
            started, found = time.perf_counter(), extract(images[0])
            line = f"{name}, {tool}: Dice {dice(found, brain):.3f}, {time.perf_counter() - started:.0f} s"
            if tumour is not None:
                line += f"; {restoration(found, images, brain, tumour)}"
                if (cut := outermost(tumour, brain)) is not None:
                    line += f"\n  after a cut: {restoration(found & ~cut, images, brain, tumour)}"
            print(line, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases")
    parser.add_argument("--robex", type=Path, dest="robex_folder")
    main(**vars(parser.parse_args()))
