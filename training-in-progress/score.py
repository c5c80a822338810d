"""Scores weights on the three validation sets into scores/NAME.json, and compares all the scores so far.

python score.py COHORT NAME WEIGHTS ...
python score.py

It starts once a file named ``finished`` lies beside the weights, so that it can read the cases while they train.
Post-processing is fixed: lesions from 50 mm3, and enhancing tumour from 100 mm3. A region under 1 mL is left out of
the means, so that no empty region decides.
"""

import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from trials import parse

from custom_nets.core.labels import SCHEMES
from custom_nets.core.memory import keep_freed_memory
from custom_nets.core.overlap import dice
from custom_nets.evaluation.measures.lesions import lesion_scores
from custom_nets.evaluation.statistics import with_interval
from custom_nets.inference import Thresholds, ToModelGridd, choose_device, optimise_for_inference
from custom_nets.inference.model_grid import to_scan_grid
from custom_nets.inference.postprocessing import Postprocessor
from custom_nets.networks import load_ensemble
from custom_nets.studies import find_studies
from custom_nets.studies.reading.label_files import regions_in_scan
from custom_nets.studies.reading.scan import Scan, read_scan
from custom_nets.trust.calibration.degradation import thicken

SCORES, CONTROL, SLICE_MM = Path("scores"), "control", 5


@torch.no_grad()
def score(cohort: Path, weights: list[str]) -> Iterator[dict[str, Any]]:
    splits = {"val": "brats2021", "lowgrade-val": "whole_tumour", "tumour-free": "brats2021"}
    scans = [(split, read_scan(study)) for split in splits for study in find_studies(cohort / split, "available")]
    device = choose_device("auto")
    while not Path(weights[0]).with_name("finished").exists():
        time.sleep(0.5)
    if weights[0].endswith(".state"):
        ensemble = parse(cohort, cohort, "mirrored").get_parsed_content("members")[0].eval().to(device)
        ensemble.load_state_dict(torch.load(weights[0]))
    else:
        ensemble = optimise_for_inference(load_ensemble(weights), device)

    def segment(scan: Scan) -> np.ndarray:
        image = ToModelGridd()({"scan": scan})["image"][None].to(device, memory_format=torch.channels_last_3d)
        return Postprocessor(to_scan_grid(ensemble(image)[0], scan), scan.frame.voxel_mm3)(Thresholds(50, 100))

    def volumes(regions: np.ndarray, scan: Scan) -> list[float]:
        return [round(np.count_nonzero(each) * scan.frame.voxel_mm3 / 1000, 3) for each in regions]

    for split, scan in scans:
        found, truth = segment(scan), regions_in_scan(scan, SCHEMES[splits[split]])
        row = {"case": scan.study.case, "split": split, "ml": volumes(found, scan), "true_ml": volumes(truth, scan)}
        row["dice"] = [round(dice(*pair), 4) for pair in zip(found, truth, strict=True)]
        if split == "val":
            pairs = zip(found, truth, strict=True)
            row["lesion_dice"] = [round(lesion_scores(*pair, (1, 1, 1), 0)["lesion_dice"], 4) for pair in pairs]
            row["thick_ml"] = volumes(segment(thick := thicken(scan, SLICE_MM)), thick)
        yield row


def table(name: str, split: str, key: str) -> np.ndarray:
    rows = [row for row in json.loads((SCORES / f"{name}.json").read_text()) if row["split"] == split]
    counts = [np.array(row["true_ml"]) >= (split != "tumour-free") for row in rows]
    return np.where(counts, [row[key] for row in rows], np.nan)


def compare() -> None:
    print("| Trial | WT / TC / ET | Change | Lesion-wise | Low grade | Change | Tumour-free | Volumes at 5 mm |")
    print("|---" * 8 + "|")
    for name in sorted(path.stem for path in SCORES.glob("*.json")):
        val, low = (table(name, split, "dice") for split in ("val", "lowgrade-val"))
        changes = [
            "{value:+.3f} ({low:+.3f} to {high:+.3f})".format_map(with_interval(own - table(CONTROL, split, "dice")))
            for own, split in ((val, "val"), (low, "lowgrade-val"))
        ]
        growth = np.nanmedian(table(name, "val", "thick_ml") / table(name, "val", "ml").clip(1e-3), axis=0) - 1
        print(
            f"| {name} | {' / '.join(f'{each:.3f}' for each in np.nanmean(val, axis=0))} | {changes[0]} "
            f"| {np.nanmean(table(name, 'val', 'lesion_dice')):.3f} | {np.nanmean(low):.3f} | {changes[1]} "
            f"| {table(name, 'tumour-free', 'ml').max():.1f} mL | {' / '.join(f'{each:+.0%}' for each in growth)} |"
        )


if __name__ == "__main__":
    if len(sys.argv) > 1:
        keep_freed_memory()
        rows = ",\n".join(map(json.dumps, score(Path(sys.argv[1]), sys.argv[3:])))
        SCORES.mkdir(exist_ok=True)
        (SCORES / f"{sys.argv[2]}.json").write_text(f"[\n{rows}\n]\n")
    else:
        compare()
