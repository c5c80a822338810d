"""Seconds and peak memory of each feature and interface, as whole processes.

python -m benchmarks.features CASES [--cascade FILE]

CASES holds at least 50 labelled BraTS-sized studies.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.processes import linked, process
from benchmarks.slow_paths import at_half_a_millimetre
from custom_nets.files import CONFIGS
from custom_nets.studies.finding.discovery import find_studies
from custom_nets.studies.reading.images import read_image

COHORT = 50
CONSOLE = Path(sys.executable).with_name("gliomaseg")


def main(cases: Path, cascade: Path | None, scratch: Path) -> None:
    studies = find_studies(cases)[:COHORT]
    by_size = sorted(studies, key=lambda study: np.count_nonzero(read_image(study.label_file)[0]))
    small, large = (linked([study], scratch / name) for name, study in (("small", by_size[0]), ("large", by_size[-1])))
    cohort, out = linked(studies, scratch / "cohort"), scratch / "out"
    bundle = [sys.executable, "-m", "monai.bundle", "run", "inference", "--config_file", CONFIGS / "inference.json"]
    segmenting = {
        "Smallest tumour": [small],
        "Largest tumour": [large],
        "The same at 0.5 mm": [at_half_a_millimetre(by_size[-1], scratch / "fine")],
        "Without the report": [large, "--no-report"],
        "Uncertainty-aware CRF": [large, "--crf", "uncertainty"],
        "Flips": [large, "--tta", "flips"],
        "Monte Carlo": [large, "--tta", "monte_carlo"],
        **({"Cascade": [large, "--weights", cascade]} if cascade else {}),
        "Cohort": [cohort],
    }
    call = "import custom_nets, sys; custom_nets.segment(*sys.argv[1:])"
    commands = {name: [CONSOLE, "segment", *words, "-o", out / name] for name, words in segmenting.items()} | {
        "Cohort again, nothing to do": [CONSOLE, "segment", cohort, "-o", out / "Cohort"],
        "The bundle's command": [*bundle, "--dataset_dir", large, "--output_dir", out / "bundle"],
        "Python": [sys.executable, "-c", call, large, out / "python"],
        "Checking one": [CONSOLE, "check", large],
        "Checking the cohort": [CONSOLE, "check", cohort],
        "Scoring one": [CONSOLE, "evaluate", large, "--prediction_dir", out / "python", "-o", out / "score"],
        "Scoring the cohort": [CONSOLE, "evaluate", cohort, "--prediction_dir", out / "Cohort", "-o", out / "scores"],
        "Training's first step": [
            CONSOLE,
            "train",
            cohort,
            "-o",
            out / "run",
            "--folds=0",
            "--epochs=1",
            "--steps_per_epoch=1",
        ],
    }
    for name, command in commands.items():
        run = process(*command)
        print(f"| {name} | {run.seconds:.1f} | {run.peak_gb:.1f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--cascade", type=lambda text: Path(text).absolute())
    with tempfile.TemporaryDirectory() as folder:
        main(**vars(parser.parse_args()), scratch=Path(folder))
