"""Timing whole processes, of this checkout or of another."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from custom_nets.studies.study import Study

HERE = Path(__file__).resolve().parents[1]
# What the ``gliomaseg`` command runs. The module has moved between releases.
_CONSOLE = """
import importlib, os, sys
module = "custom_nets.apps.cli" if os.path.exists("custom_nets/apps/cli.py") else "custom_nets.cli"
sys.exit(importlib.import_module(module).main())
"""


@dataclass(frozen=True)
class Run:
    """``stamps`` are the seconds until each ``time.time()`` that the process printed."""

    seconds: float
    peak_gb: float
    stamps: list[float]


def console(python: Path | str = sys.executable) -> list[object]:
    return [python, "-c", _CONSOLE]


def start(*arguments: object, checkout: Path = HERE) -> subprocess.Popen[str]:
    """With the code of that ``checkout``, and with cached bytecode, as a user has it from the second run on."""
    environment = os.environ | {"PYTHONPATH": str(checkout), "PYTHONDONTWRITEBYTECODE": ""}
    command = list(map(str, arguments))
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True, cwd=checkout, env=environment
    )


def process(*arguments: object, checkout: Path = HERE) -> Run:
    started, child = time.time(), start(*arguments, checkout=checkout)
    lines = list(child.stdout or ())
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"this failed in {checkout}: {' '.join(map(str, arguments))}")
    stamps = [float(line) - started for line in lines if line.strip().replace(".", "").isdigit()]
    return Run(time.time() - started, usage.ru_maxrss / 1e6, stamps)


def linked(studies: list[Study], folder: Path) -> Path:
    """A new folder with these studies alone."""
    folder.mkdir()
    for study in studies:
        for path in (*(source.path for source in study.images.values()), *study.labels):
            (folder / path.name).symlink_to(path)
    return folder
