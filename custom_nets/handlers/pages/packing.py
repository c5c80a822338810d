"""A display's volumes as text for the page's script; voxels.js unpacks them."""

import base64
import io
from dataclasses import asdict
from typing import Any

import numpy as np
from isal import isal_zlib
from PIL import Image

from custom_nets.handlers.pages.display import Display

# With the still pictures, the script and the text, a page then stays under 5 MB.
_MOST_CHARACTERS = 4_200_000
# Each is tried in turn, until the study fits.
_QUALITIES, _UNCERTAINTY_STEPS = (82, 70, 50, 25, 10, 2), (5, 25, 100)
# Graphics cards limit the height of an image that a browser can draw.
_MOST_ROWS = 8192


def as_jpeg(picture: Image.Image, **options: int) -> bytes:
    stream = io.BytesIO()
    picture.save(stream, "JPEG", **options)
    return stream.getvalue()


def as_data_url(jpeg: bytes) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"


def pack(display: Display) -> dict[str, Any]:
    """The images lose a little to JPEG. The masks lose nothing, and go through no canvas, which may add noise."""
    # Slices are stacked along the thickest axis, or else as axial ones.
    order = sorted((2, 1, 0), key=lambda axis: -round(display.spacing[axis], 1))
    masks = display.depth * 64 + display.brain.view(np.uint8) * 32
    for step in _UNCERTAINTY_STEPS:
        marks = np.ascontiguousarray((masks + (display.uncertainty + step // 2) // step).transpose(order))
        packed = base64.b64encode(isal_zlib.compress(marks.tobytes(), 2)).decode()
        if len(packed) < _MOST_CHARACTERS / 2:
            break
    room = (_MOST_CHARACTERS - len(packed)) // len(display.images)
    return {
        "size": display.depth.shape,
        "strides": [marks.strides[order.index(axis)] for axis in range(3)],
        "spacing": display.spacing.tolist(),
        "sliceNumbers": display.slice_numbers,
        "sliceCounts": display.slice_counts,
        "planes": {name: asdict(plane) for name, plane in display.planes.items()},
        "uncertaintyStep": step,
        "marks": packed,
        "images": [(name, _stack(image.transpose(order), room)) for name, image in display.images.items()],
    }


def _stack(volume: np.ndarray, room: int) -> list[str]:
    """The slices one below the other, in a few tall images of the best quality that fits in ``room`` characters."""
    rows = volume.reshape(-1, volume.shape[-1])
    parts = [Image.fromarray(rows[start : start + _MOST_ROWS]) for start in range(0, len(rows), _MOST_ROWS)]
    for quality in _QUALITIES:
        urls = [as_data_url(as_jpeg(part, quality=quality)) for part in parts]
        if sum(map(len, urls)) <= room:
            break
    return urls
