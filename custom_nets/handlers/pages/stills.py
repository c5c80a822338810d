"""Pictures that need no script. Their sides and slice numbers are part of the pixels, since mail programs drop CSS."""

from collections.abc import Iterable, Iterator

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from custom_nets.handlers.pages.display import BRAIN_COLOUR, TISSUE_COLOURS, Display, Plane, Voxel
from custom_nets.handlers.pages.packing import as_data_url, as_jpeg

_TILE_PIXELS, _THUMBNAIL_PIXELS = 280, 160
_SHARE_OF_TILE = 0.88
_FONT = ImageFont.load_default(13)


def draw_strips(display: Display, through: Voxel, with_brain: bool) -> dict[str, str]:
    """For each sequence a data URL: the tumour's largest axial slice, then the three planes ``through`` a voxel."""
    views = [("axial", _find_largest_slice(display)), *((name, through) for name in display.planes)]
    strips = {
        name: Image.new("RGB", ((_TILE_PIXELS + 2) * len(views), _TILE_PIXELS), "grey") for name in display.images
    }
    for index, (name, at) in enumerate(views):
        axis = display.planes[name].normal
        position = f"{name}, slice {display.slice_numbers[axis][at[axis]]} of {display.slice_counts[axis]}"
        tiles = _draw_tiles(display, strips, display.planes[name], at, _TILE_PIXELS, with_brain)
        for (sequence, strip), tile in zip(strips.items(), tiles, strict=True):
            ImageDraw.Draw(tile).text((4, 1), f"{sequence}, {position}", "white", _FONT)
            strip.paste(tile, (index * (_TILE_PIXELS + 2) + 1, 0))
    return {name: as_data_url(as_jpeg(strip, quality=80, subsampling=0)) for name, strip in strips.items()}


def draw_thumbnail(display: Display) -> bytes:
    at = _find_largest_slice(display)
    (tile,) = _draw_tiles(display, [display.main_sequence], display.planes["axial"], at, _THUMBNAIL_PIXELS)
    return as_jpeg(tile, quality=80, subsampling=0)


def _find_largest_slice(display: Display) -> Voxel:
    shown = (display.depth if display.depth.any() else display.brain)[::2, ::2]
    return 0, 0, int(np.count_nonzero(shown, axis=(0, 1)).argmax())


def _draw_tiles(
    display: Display, sequences: Iterable[str], plane: Plane, at: Voxel, pixels: int, with_brain: bool = False
) -> Iterator[Image.Image]:
    """One slice of each sequence under the same outlines, in a black square."""
    extent = display.spacing * display.depth.shape
    size = np.ceil(extent[[plane.across, plane.down]] * _SHARE_OF_TILE * pixels / extent.max()).astype(int).tolist()
    corner = (pixels - size[0]) // 2, (pixels - size[1]) // 2

    def enlarge(volume: np.ndarray, resampling: Image.Resampling = Image.Resampling.NEAREST) -> Image.Image:
        return Image.fromarray(plane.cut(volume, at)).resize(size, resampling)

    overlay, depth = Image.new("RGBA", (pixels, pixels)), np.asarray(enlarge(display.depth))
    masks = {BRAIN_COLOUR: np.asarray(enlarge(display.brain))} if with_brain else {}
    for colour, mask in (masks | {colour: depth >= level for level, colour in TISSUE_COLOURS.items()}).items():
        padded = np.pad(mask, 1)
        inner = padded[:-2, 1:-1] & padded[2:, 1:-1] & padded[1:-1, :-2] & padded[1:-1, 2:]
        overlay.paste(colour, corner, Image.fromarray(mask & ~inner))
    for side, left in zip(plane.sides, (5, pixels - 14), strict=True):
        ImageDraw.Draw(overlay).text((left, pixels // 2 - 8), side, "white", _FONT)
    for sequence in sequences:
        tile = Image.new("RGB", overlay.size)
        tile.paste(enlarge(display.images[sequence], Image.Resampling.BILINEAR), corner)
        tile.paste(overlay, mask=overlay)
        yield tile
