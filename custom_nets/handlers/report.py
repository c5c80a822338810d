"""One self-contained HTML page for each study. The page draws the slices itself, from volumes packed as images."""

import base64
import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from isal import igzip
from PIL import Image

from custom_nets.files import write_text
from custom_nets.handlers.images import StudyHandler
from custom_nets.pages import render
from custom_nets.studies.labels import TC, WT
from custom_nets.uncertainty.entropy import as_percent

# Slices are stacked into one tall image, and browsers draw at most 32,767 rows.
_MOST_VOXELS_ALONG = 180
_WINDOW_Z_SCORES = (-3.0, 5.0)
_SHOWN_FIRST = ("FLAIR", "T1c", "T2", "T1")


class ReportHandler(StudyHandler):
    """``<case>.html``."""

    def write(self, data: Mapping[str, Any]) -> None:
        scan, case = data["scan"], data["scan"].study.case
        extent = scan.brain.shape * scan.frame.spacing
        step = max(1.0, extent.max() / _MOST_VOXELS_ALONG)
        size = np.maximum(np.rint(extent / step), 1).astype(int)

        def cubic(volume: np.ndarray) -> np.ndarray:
            """Nearest neighbours on cubic voxels."""
            for axis, (old, new) in enumerate(zip(scan.brain.shape, size, strict=True)):
                if old != new:
                    volume = volume.take(((np.arange(new) + 0.5) * old / new).astype(int), axis)
            return volume

        depth, brain = cubic(data["regions"].sum(axis=0, dtype=np.uint8)), cubic(scan.brain)
        doubt = as_percent(cubic(next(iter(data["uncertainty"].values())).max(axis=0)))
        shown = [name for name in _SHOWN_FIRST if name in scan.images][:2]
        volumes = {
            "size": size.tolist(),
            "centre": _centre(depth),
            "images": [[name, _jpeg(cubic(scan.images[name]), brain)] for name in shown],
            "labels": _packed(depth),
            "uncertainty": _packed(doubt // 5 * 5),
        }
        write_text(self.output.staging(case) / f"{case}.html", render("study.html", **data["result"], volumes=volumes))


def _centre(depth: np.ndarray) -> list[int]:
    """A voxel of the core, or failing that of the tumour, in the slices where there is most of it."""
    if not depth.any():
        return [size // 2 for size in depth.shape]
    region, centre = depth > (TC if depth.max() > TC else WT), []
    while region.ndim:
        centre.append(int(region.reshape(len(region), -1).sum(axis=1).argmax()))
        region = region[centre[-1]]
    return centre


def _jpeg(z_scores: np.ndarray, brain: np.ndarray) -> str:
    low, high = _WINDOW_Z_SCORES
    grey = ((z_scores - low) * (255 / (high - low))).clip(0, 255).astype(np.uint8) * brain
    stream = io.BytesIO()
    Image.fromarray(grey.reshape(-1, grey.shape[-1])).save(stream, "JPEG", quality=80)
    return base64.b64encode(stream.getvalue()).decode()


def _packed(volume: np.ndarray) -> str:
    return base64.b64encode(igzip.compress(volume.tobytes(), mtime=0)).decode()
