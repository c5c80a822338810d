"""The tests' handle on Slicer, which has a Python of its own."""

import contextlib
import multiprocessing
import os
import subprocess
import sys
from pathlib import Path

from custom_nets.studies.reading.frame import reorder
from custom_nets.studies.reading.images import Grid
from tests.support import ROOT

PYTHON = ROOT / ".venv-slicer/bin/python"
EXTENSION = Path(sys.prefix) / "monailabel/plugins/slicer/MONAILabel"


class SlicerWindow:
    """Has the methods of ``slicer_process.Window``. If one fails, this raises EOFError, and stderr says why."""

    def __init__(self, connection):
        self._connection = connection

    def __getattr__(self, method):
        def call(*arguments, **options):
            self._connection.send((method, arguments, options))
            return self._connection.recv()

        return call


@contextlib.contextmanager
def slicer_window(folder, url, script=None, extension=".nii.gz"):
    ours, theirs = multiprocessing.Pipe()
    with theirs:
        command = [PYTHON, Path(__file__).with_name("slicer_process.py"), str(theirs.fileno())]
        process = subprocess.Popen(command, pass_fds=[theirs.fileno()], env=os.environ | {"PYTHONPATH": str(EXTENSION)})
    with ours, process:
        try:
            ours.send((folder, url, script, extension))
            yield SlicerWindow(ours)
        finally:
            process.kill()


def voxels_of(image, affine):
    """(x, y, z) in the voxel order of ``affine``, which Slicer may change. It must put each voxel in the same place."""
    voxels, slicers_affine = image
    moved = reorder(voxels, *(Grid.from_affine(voxels.shape, each) for each in (slicers_affine, affine)))
    assert moved is not None
    return moved
