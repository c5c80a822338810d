"""Mean Dice on labelled cases under each variant that the manual reports.

python -m benchmarks.accuracy CASES VARIANT ... [--weights FILE ...]
"""

import argparse
import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch.nn import functional as F

from benchmarks.pipeline import inference_config
from custom_nets.core.overlap import dice
from custom_nets.core.sequences import SEQUENCES
from custom_nets.evaluation.statistics import with_interval
from custom_nets.inference.model_grid import ToModelGridd
from custom_nets.inference.running_summary import RunningSummary
from custom_nets.inference.warping import warp_volumes
from custom_nets.studies.reading.label_files import regions_in_scan, schemes_of

# A variant's name, and the regions that it found.
Results = Iterator[tuple[str, np.ndarray]]


class Variants:
    """Each public method takes a preprocessed study. Thresholds are the weights' own throughout."""

    def __init__(self, weights: list[str] | None) -> None:
        self._config = cache(lambda **options: inference_config(weights=weights, **options).get_parsed_content)

    def _sampled(self, data: dict[str, Any], **options: Any) -> RunningSummary:
        part = self._config(**options)
        return part("inferer")(data["image"][None], part("network"))[0]

    def _regions(self, data: dict[str, Any], summary: RunningSummary | None = None, **options: Any) -> np.ndarray:
        summary = self._sampled(data, **options) if summary is None else summary
        # The later steps need the study's own grid, which a tilted head has left.
        steps = self._config(**options)("postprocessing")
        return steps(data | {"samples": summary}, end=3)["regions"]

    def _with_images(self, data: dict[str, Any], images: dict[str, np.ndarray], **changes: Any) -> dict[str, Any]:
        return ToModelGridd()({"scan": replace(data["scan"], images=images, **changes)})

    def default(self, data: dict[str, Any]) -> Results:
        yield "default", self._regions(data)

    def float32(self, data: dict[str, Any]) -> Results:
        yield "float32", self._regions(data, bfloat16=False)

    def members(self, data: dict[str, Any]) -> Results:
        members = self._config()("network").members
        samples = [member(data["image"][None])[0] for member in members]
        groups = {"all members": list(range(len(members)))} | {f"member {i}": [i] for i in range(len(members))}
        for index, member in enumerate(members):
            groups.setdefault("2.5D members" if member.network.arguments["views"] else "3D members", []).append(index)
        for name, chosen in groups.items():
            summary = RunningSummary((data["image"] != 0).any(0))
            for index in chosen:
                summary.add(samples[index])
            yield name, self._regions(data, summary)
            if name == "all members":
                yield from ((f"{crf} CRF", self._regions(data, summary, crf=crf)) for crf in ("naive", "uncertainty"))

    def flips(self, data: dict[str, Any]) -> Results:
        yield "flips", self._regions(data, tta="flips")

    def monte_carlo(self, data: dict[str, Any]) -> Results:
        summary = self._sampled(data, tta="monte_carlo")
        for crf in ("none", "naive", "uncertainty"):
            yield f"Monte Carlo, CRF {crf}", self._regions(data, summary, tta="monte_carlo", crf=crf)

    def subsets(self, data: dict[str, Any]) -> Results:
        for subset in (each for size in (3, 2, 1) for each in itertools.combinations(SEQUENCES, size)):
            yield "+".join(subset), self._regions(self._with_images(data, {n: data["scan"].images[n] for n in subset}))

    def thick_slices(self, data: dict[str, Any]) -> Results:
        """Every sequence averaged over 5 mm axially, and interpolated back."""
        image, brain = data["image"][None], data["scan"].brain
        thick = F.interpolate(image, (*brain.shape[:2], round(brain.shape[2] / 5)), mode="area")
        volumes = F.interpolate(thick, brain.shape, mode="trilinear")[0].numpy() * brain
        yield "5 mm slices", self._regions(self._with_images(data, dict(zip(SEQUENCES, volumes, strict=True))))

    def tilt(self, data: dict[str, Any]) -> Results:
        """Nodding by 15 degrees; the result is turned back."""
        turn, shape = Rotation.from_euler("x", 15, degrees=True).as_matrix(), data["scan"].brain.shape
        field = tuple(np.ceil(abs(turn) @ shape).astype(int).tolist())
        brain = warp_volumes(torch.from_numpy(data["scan"].brain)[None], turn, field)[0].numpy() >= 0.5
        images = dict(zip(SEQUENCES, warp_volumes(data["image"], turn, field).numpy() * brain, strict=True))
        regions = torch.from_numpy(self._regions(self._with_images(data, images, brain=brain)))
        yield "tilted 15 degrees", warp_volumes(regions, turn.T, shape).numpy() > 0.5


@torch.no_grad()
def main(cases: str, variants: list[str], weights: list[str] | None) -> None:
    part, runner, scores = inference_config(dataset_dir=cases).get_parsed_content, Variants(weights), defaultdict(list)
    schemes = schemes_of(part("studies"), None)
    for study in part("studies"):
        data = part("preprocessing")({"study": study})
        truth = regions_in_scan(data["scan"], schemes[study.case])
        for name, regions in itertools.chain(*(getattr(runner, variant)(data) for variant in variants)):
            scores[name].append(list(map(dice, regions, truth, strict=True)))
    first = next(iter(scores))
    for name, table in scores.items():
        regions = " | ".join(f"{mean:.3f}" for mean in np.mean(table, axis=0))
        change = "{value:+.3f} ({low:+.3f} to {high:+.3f})".format_map(with_interval(np.subtract(table, scores[first])))
        print(f"| {name} | {regions} | {np.mean(table):.3f} | {change} against {first} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases")
    parser.add_argument("variants", nargs="+", choices=[name for name in vars(Variants) if not name.startswith("_")])
    parser.add_argument("--weights", nargs="+")
    main(**vars(parser.parse_args()))
