"""Times the two peers and us side by side, then splits our time by stage and checks what the speed costs.

python -m benchmarks.speed CASES [--weights FILE ...]    CASES holds at least two BraTS-sized studies
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.pipeline import inference_config
from custom_nets.core.overlap import dice
from custom_nets.files import BUNDLE_ROOT, CONFIGS
from custom_nets.handlers.images import StudyHandler
from custom_nets.inference.entropy import as_percent
from custom_nets.networks import load_ensemble
from custom_nets.studies.finding.discovery import find_studies
from custom_nets.studies.study import Study

MODULE = (sys.executable, "-m")


def linked(studies: list[Study], folder: Path) -> Path:
    """A new folder with these studies alone."""
    folder.mkdir()
    for study in studies:
        for path in (*(source.path for source in study.images.values()), *study.labels):
            (folder / path.name).symlink_to(path)
    return folder


def process(*arguments: object) -> tuple[list[float], float, float]:
    """Seconds until each time that the process prints, seconds in all, and its peak memory in GB."""
    start = time.time()
    command = list(map(str, arguments))
    child = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    lines = list(child.stdout or ())
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"this failed: {' '.join(command)}")
    stamps = [float(line) - start for line in lines if line.strip().replace(".", "").isdigit()]
    return stamps, time.time() - start, usage.ru_maxrss / 1e6


def side_by_side(cases: Path, weights: list[str] | None, scratch: Path) -> None:
    """The peers take the first two studies. We take the first alone, and then all."""
    studies = find_studies(cases)
    for count in (1, 2):
        linked(studies[:count], scratch / str(count))
    ours = [
        *MODULE,
        "monai.bundle",
        "run",
        "inference",
        "--config_file",
        CONFIGS / "inference.json",
        "--weights",
        weights,
    ]
    _, one, _ = process(*ours, "--dataset_dir", scratch / "1", "--output_dir", scratch / "one")
    _, every, memory = process(*ours, "--dataset_dir", cases, "--output_dir", scratch / "all")
    further = (every - one) / (len(studies) - 1)
    print(f"ours:   one study {one:.1f} s, each further {further:.1f} s of {len(studies)}, {memory:.2f} GB")
    for peer in ("zoo", "nnunet"):
        (first, second), _, memory = process(*MODULE, "benchmarks.peers", peer, scratch / "2", scratch / peer)
        print(f"{peer}: one study {first:.1f} s ({first / one:.1f}x), ", end="")
        print(f"each further {second - first:.1f} s ({(second - first) / further:.1f}x), {memory:.2f} GB", flush=True)


@torch.no_grad()
def convolution_rate() -> float:
    """FLOP/s of a large, well-shaped convolution here."""
    layer = torch.nn.Conv3d(32, 32, 3, padding=1).to(memory_format=torch.channels_last_3d)
    features, times = torch.randn(1, 32, 64, 64, 64).contiguous(memory_format=torch.channels_last_3d), []
    for _ in range(4):
        start = time.perf_counter()
        layer(features)
        times.append(time.perf_counter() - start)
    return 2 * 27 * 32 * features.numel() / min(times)


def stages_and_fidelity(cases: Path, weights: list[str] | None, scratch: Path, studies: int = 4) -> None:
    part = inference_config(dataset_dir=cases, output_dir=scratch / "stages", weights=weights).get_parsed_content
    plain, seconds, agreement, flops = load_ensemble(weights or BUNDLE_ROOT / "models"), defaultdict(list), [], []

    def timed(step: Callable, *arguments: Any, name: str = "") -> Any:
        start, result = time.perf_counter(), step(*arguments)
        seconds[name or type(step).__name__].append(time.perf_counter() - start)
        return result

    for study in part("studies")[:studies]:
        data: Any = {"study": study}
        for step in part("preprocessing").transforms:
            data = timed(step, data)
        with FlopCounterMode(display=False) as counter:
            reference = part("postprocessing")(data | {"samples": part("inferer")(data["image"][None], plain)[0]})
        flops.append(counter.get_total_flops())
        (data["samples"],) = timed(part("inferer"), data["image"][None], part("network"))
        for step in part("postprocessing").transforms:
            data = timed(step, data)
        for handler in (each for each in part("handlers") if isinstance(each, StudyHandler)):
            timed(handler.write, data, name=type(handler).__name__)
        ours, theirs = (as_percent(each["uncertainty"]["ensemble_entropy"]).astype(int) for each in (data, reference))
        same_lesions = len(data["result"]["lesions"]) == len(reference["result"]["lesions"])
        close = np.mean(abs(ours - theirs)[:, data["scan"].brain] <= 2)
        agreement.append([min(map(dice, data["regions"], reference["regions"])), close, same_lesions])

    print(*(f"{name:28}{np.median(each):6.2f} s" for name, each in seconds.items()), sep="\n")
    print(f"{'floor of the networks':28}{np.median(flops) / convolution_rate():6.2f} s")
    worst = "against the unfolded networks, at worst: Dice {:.5f}, uncertainty within 2 {:.5%}, same lesions {:.0f}"
    print(worst.format(*np.min(agreement, axis=0)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--weights", nargs="+")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        side_by_side(options.cases, options.weights, Path(folder))
        stages_and_fidelity(options.cases, options.weights, Path(folder))
