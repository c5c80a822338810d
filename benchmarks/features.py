"""Seconds and peak memory of each feature and interface, as whole processes.

python -m benchmarks.features CASES [--cascade FILE] [--label_python FILE]

CASES holds at least 50 labelled BraTS-sized studies. The second option is the Python of MONAI Label's environment.
"""

import argparse
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

import numpy as np
from nibabel.affines import from_matvec

from benchmarks.speed import linked, process
from custom_nets.files import CONFIGS
from custom_nets.studies.finding.discovery import find_studies
from custom_nets.studies.reading.images import Grid, read_image, write_image
from custom_nets.studies.study import Study

COHORT = 50
CONSOLE = Path(sys.executable).with_name("gliomaseg")


def at_half_a_millimetre(study: Study, folder: Path) -> Path:
    for name, source in study.images.items():
        (voxels,), grid = read_image(source.path)
        fine = voxels.repeat(2, 0).repeat(2, 1).repeat(2, 2)
        affine = grid.affine @ from_matvec(np.eye(3) / 2, [-0.25] * 3)
        write_image(folder / f"fine_{name}.nii.gz", fine, Grid.from_affine(fine.shape, affine))
    return folder


def time_monai_label(python: Path, cases: Path, case: str, workspace: Path) -> None:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [python.with_name("gliomaseg"), "label", cases, "-o", workspace, "--port", str(port)]
    url, opener = f"http://127.0.0.1:{port}", urllib.request.build_opener(urllib.request.ProxyHandler({}))
    started, server = time.time(), subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        while server.poll() is None:
            with socket.socket() as client:
                if client.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.2)
        for step in ("start-up", "first request", "second request"):
            if step != "start-up":
                opener.open(f"{url}/infer/gliomaseg?image={case}", data=b"").read()
            print(f"| MONAI Label, {step} | {time.time() - started:.1f} | |", flush=True)
            started = time.time()
    finally:
        server.kill()
        server.wait()


def main(cases: Path, cascade: Path | None, label_python: Path | None, scratch: Path) -> None:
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
        _, seconds, memory = process(*command)
        print(f"| {name} | {seconds:.1f} | {memory:.1f} |", flush=True)
    if label_python:
        time_monai_label(label_python, large, by_size[-1].case, scratch / "workspace")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--cascade", type=Path)
    parser.add_argument("--label_python", type=Path)
    with tempfile.TemporaryDirectory() as folder:
        main(**vars(parser.parse_args()), scratch=Path(folder))
