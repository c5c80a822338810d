"""Synthetic studies, small networks and commands for the tests."""

import csv
import functools
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

from custom_nets.files import CONFIGS
from custom_nets.studies.phantom import synthetic_head

ROOT = Path(__file__).parents[1]
REAL = ROOT.parent / "shared" / "data"
ORIGINALS = REAL / "originals"
BRATS = ("BraTS-GLI-00000-000", "BraTS-SSA-00002-000", "Brats18_CBICA_AME_1")
needs_real_data = pytest.mark.skipif(not REAL.is_dir(), reason="the real studies are not at hand")

TINY = str(Path(__file__).with_name("tiny.json"))
AFFINE = np.array([[1.0, 0, 0, -30], [0, 1, 0, 12], [0, 0, 1, 5], [0, 0, 0, 1]])


@functools.cache
def small_head(seed=0):
    """A synthetic head shrunk to 61x75x58 mm: its images by sequence, and its labels under "seg"."""
    images, labels, _ = synthetic_head(seed, spacing=2.5)
    return {**images, "seg": labels}


def save(path, voxels, affine=AFFINE):
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(voxels, affine), path)
    return path


def load(path):
    return np.asarray(nib.load(path).dataobj)


def write_study(folder, seed=0, affine=AFFINE, **replaced):
    """``folder``/<its name>_<sequence>.nii.gz. A volume that is ``replaced`` by None is left out."""
    for name, voxels in (small_head(seed) | replaced).items():
        if voxels is not None:
            save(folder / f"{folder.name}_{name.lower()}.nii.gz", voxels, affine)
    return folder


def write_cohort(folder, seeds):
    """Named as in BraTS 2023, which settles the label scheme."""
    for seed in seeds:
        write_study(folder / f"BraTS-GLI-{seed:05}-000", seed)
    return folder


def summary_of(output, case):
    return json.loads((output / case / f"{case}.json").read_text())


def read_csv(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def bundle_command(run_id, configs, **options):
    files = [str(name) if str(name).endswith(".json") else str(CONFIGS / f"{name}.json") for name in configs]
    flags = [word for name, value in options.items() for word in (f"--{name}", str(value))]
    return [sys.executable, "-m", "monai.bundle", "run", run_id, "--config_file", str(files), *flags]


def run(command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def run_in_two_processes(command):
    """A ``bundle_command`` under torchrun, on loopback."""
    launch = [
        "-m",
        "torch.distributed.run",
        "--nproc_per_node=2",
        "--master_addr=127.0.0.1",
        f"--master_port={free_port()}",
    ]
    return run([sys.executable, *launch, *command[1:]], env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}, timeout=300)
