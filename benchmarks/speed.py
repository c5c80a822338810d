"""Times the peers and us side by side, or splits our time by stage and checks what the speed costs.

python -m benchmarks.speed CASES [--weights FILE ...] [--peers zoo nnunet] [--repeats N] [--stages]

CASES holds BraTS-sized studies: several for each core, so that the last ones do not leave cores idle for long.
"""

import argparse
import os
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
from benchmarks.processes import console, linked, process
from custom_nets.core.overlap import dice
from custom_nets.files import BUNDLE_ROOT, CONFIGS
from custom_nets.handlers.images import StudyHandler
from custom_nets.inference.entropy import as_percent
from custom_nets.networks import load_ensemble
from custom_nets.studies.finding.discovery import find_studies

MODULE = (sys.executable, "-m")


def side_by_side(cases: Path, weights: list[str] | None, peers: list[str], repeats: int, scratch: Path) -> None:
    """In turn, as medians. The peers take the first two studies. We take the first alone, and then all."""
    studies, figures = find_studies(cases), defaultdict(list)
    one, two, every = (linked(studies[:count], scratch / str(count)) for count in (1, 2, None))
    bundle = [*MODULE, "monai.bundle", "run", "inference", "--config_file", CONFIGS / "inference.json"]
    ours = [*console(), "segment", *(["--weights", *weights] if weights else [])]
    for repeat in range(repeats):
        out = scratch / f"out-{repeat}"
        first, cohort = (process(*ours, "--dataset_dir", each, "-o", out / each.name) for each in (one, every))
        further = (cohort.seconds - first.seconds) / (len(studies) - 1)
        figures["ours"].append((first.seconds, further, cohort.peak_gb))
        run = process(*bundle, "--weights", weights, "--dataset_dir", one, "--output_dir", out / "bundle")
        figures["ours by monai.bundle"].append((run.seconds, np.nan, run.peak_gb))
        for peer in peers:
            run = process(*MODULE, "benchmarks.peers", peer, two, out / peer)
            figures[peer].append((run.stamps[0], run.stamps[1] - run.stamps[0], run.peak_gb))
    for name, runs in figures.items():
        medians = np.median(runs, axis=0)
        row = "| {} | one study {:.1f} s ({:.1f}x) | each further {:.2f} s ({:.1f}x) | {:.1f} GB |"
        (alone, further, memory), ratios = medians, medians / np.median(figures["ours"], axis=0)
        print(row.format(name, alone, ratios[0], further, ratios[1], memory), flush=True)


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
        with FlopCounterMode(display=False) as counter, torch.no_grad():
            reference = part("postprocessing")(data | {"samples": part("inferer").sample(data["image"], plain)})
        flops.append(counter.get_total_flops())
        (data["samples"],) = timed(part("inferer"), data["image"][None], part("network"))
        for step in part("postprocessing").transforms:
            data = timed(step, data)
        for handler in (each for each in part("handlers") if isinstance(each, StudyHandler)):
            timed(handler.write, data, name=type(handler).__name__)
        ours, theirs = (as_percent(each["uncertainty"]["ensemble_entropy"]).astype(int) for each in (data, reference))
        same_lesions = len(data["result"]["lesions"]) == len(reference["result"]["lesions"])
        close = np.mean(abs(ours - theirs)[:, data["scan"].brain] <= 2)
        agreement.append([min(map(dice, data["regions"], reference["regions"], strict=True)), close, same_lesions])

    print(*(f"{name:28}{np.median(each):6.2f} s" for name, each in seconds.items()), sep="\n")
    print(f"{'floor of the networks':28}{np.median(flops) / convolution_rate():6.2f} s")
    worst = "against the unfolded networks, at worst: Dice {:.5f}, uncertainty within 2 {:.5%}, same lesions {:.0f}"
    print(worst.format(*np.min(agreement, axis=0)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--weights", nargs="+", type=os.path.abspath)
    parser.add_argument("--peers", nargs="*", choices=("zoo", "nnunet"), default=["zoo"])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--stages", action="store_true", help="split our time by stage instead")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.stages:
            stages_and_fidelity(options.cases, options.weights, Path(folder))
        else:
            side_by_side(options.cases, options.weights, options.peers, options.repeats, Path(folder))
