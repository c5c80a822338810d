"""One self-contained HTML page for each study. The page draws the slices itself, from volumes packed as images."""

import base64
import io
from typing import Any

import numpy as np
from PIL import Image

from custom_nets.core.labels import TC, WT
from custom_nets.core.writing import write_text
from custom_nets.handlers.images import StudyHandler
from custom_nets.handlers.pages import render
from custom_nets.inference.entropy import as_percent
from custom_nets.inference.keys import StudyData

# Slices are stacked into one tall image, and browsers draw at most 32,767 rows.
_MOST_VOXELS_ALONG = 180
_WINDOW_Z_SCORES = (-3.0, 5.0)
_SHOWN_FIRST = ("FLAIR", "T1c", "T2", "T1")


class ReportHandler(StudyHandler):
    """``<case>.html``."""

    template, switch = "study.html", "report"

    def write(self, data: StudyData) -> None:
        case = data["scan"].study.case
        write_text(self.output.staging(case) / f"{case}.html", render(self.template, **self.content(data)))

    def content(self, data: StudyData) -> dict[str, Any]:
        scan = data["scan"]
        extent = scan.frame.spacing * scan.brain.shape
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
        # One byte holds both, with room to spare: some browsers add noise to what a page reads from an image.
        overlay = _stacked(depth * 64 + 4 + doubt // 2, "PNG", compress_level=1)
        images = {name: _stacked(_grey(cubic(scan.images[name])) * brain, "JPEG", quality=80) for name in shown}
        viewer = {"size": size.tolist(), "centre": _centre(depth), "images": images, "overlay": overlay}
        return {**data["result"], "viewer": viewer}


def _centre(depth: np.ndarray) -> list[int]:
    """Along each axis, the slice with the most core, or failing that the most tumour."""
    if not depth.any():
        return [size // 2 for size in depth.shape]
    region = depth > (TC if depth.max() > TC else WT)
    return [int(np.bincount(indices).argmax()) for indices in region.nonzero()]


def _grey(z_scores: np.ndarray) -> np.ndarray:
    low, high = _WINDOW_Z_SCORES
    return ((z_scores - low) * (255 / (high - low))).clip(0, 255).astype(np.uint8)


def as_data_url(pixels: np.ndarray, image_format: str, **options: int) -> str:
    stream = io.BytesIO()
    Image.fromarray(pixels).save(stream, image_format, **options)
    return f"data:image/{image_format.lower()};base64,{base64.b64encode(stream.getvalue()).decode()}"


def _stacked(volume: np.ndarray, image_format: str, **options: int) -> str:
    """A uint8 volume's slices, one below the other, as a data URL."""
    return as_data_url(volume.reshape(-1, volume.shape[-1]), image_format, **options)
