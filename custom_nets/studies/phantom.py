"""A synthetic head with a ring-enhancing tumour, for the demo and the tests. It is no one's anatomy."""

from pathlib import Path

import numpy as np
from scipy import ndimage

from custom_nets.core.labels import DEFAULT_SCHEME, SCHEMES
from custom_nets.core.sequences import SEQUENCES
from custom_nets.studies.reading.images import Grid, write_image

_FIELD_MM = (152, 188, 144)
# Brightness in T1, T1c, T2 and FLAIR. Each tissue is painted over those before it.
_TISSUES = {
    "white matter": (1.0, 1.0, 0.42, 0.52),
    "grey matter": (0.76, 0.82, 0.6, 0.66),
    "fluid": (0.36, 0.42, 1.15, 0.24),
    "vessel": (0.7, 1.9, 0.45, 0.45),
    "oedema": (0.8, 0.82, 0.9, 1.05),
    "enhancing": (0.78, 1.75, 0.82, 0.98),
    "necrosis": (0.55, 0.6, 1.15, 0.85),
}


def synthetic_head(
    seed: int = 0, spacing: float = 1.0, tumour: bool = True
) -> tuple[dict[str, np.ndarray], np.ndarray, Grid]:
    """Skull-stripped int16 sequences, labels 1/2/3 and their RAS grid. The tumour is on the patient's right."""
    random = np.random.default_rng(seed)
    shape = tuple(round(length / spacing) for length in _FIELD_MM)
    axes = np.meshgrid(*((np.arange(n, dtype=np.float32) - n / 2) * spacing for n in shape), indexing="ij", sparse=True)

    def texture(scale_mm: float) -> np.ndarray:
        noise = ndimage.gaussian_filter(random.standard_normal(shape, np.float32), scale_mm / spacing, mode="wrap")
        return noise / noise.std()

    def radius(centre: tuple, radii: tuple) -> np.ndarray:
        """1 on the surface of an ellipsoid."""
        squares = (((axis - at) / size) ** 2 for axis, at, size in zip(axes, centre, radii, strict=True))
        return np.asarray(np.sqrt(sum(squares)))

    folds, ragged, head = abs(texture(3.5)), texture(3), radius((0, 0, 0), (68, 84, 62))
    cortex = np.clip((head - 0.55) * 3, 0, 1)
    ventricles = np.minimum(radius((-11, -2, 6), (6, 30, 9)), radius((11, -2, 6), (5, 28, 8))) < 1
    centre = np.array([35, 16, 12]) + random.uniform(-4, 4, 3)
    core = radius(tuple(centre), (16, 19, 16)) + 0.07 * ragged + (0 if tumour else 9)
    oedema = radius(tuple(centre - (0, 8, 0)), (23, 35, 25)) + 0.1 * texture(4) + (0 if tumour else 9)
    brain = head < 1
    regions = np.stack([(oedema < 1) | (core < 1), core < 1, (core < 1) & (core > 0.68 + 0.08 * ragged)]) & brain
    masks = (
        brain,
        (folds < 0.85 * cortex) | (head > 0.95),
        ventricles | (folds < 0.2 * cortex) | ((abs(axes[0]) < 1.1) & (head > 0.4)),
        (folds < 0.12) & (abs(ragged) < 0.3) & (head > 0.8),
        regions[0],
        regions[2],
        regions[1] & ~regions[2],
    )
    tissue = np.select(masks[::-1], range(len(masks))[::-1])
    images = {}
    for name, brightness in zip(SEQUENCES, np.array(list(_TISSUES.values()), np.float32).T, strict=True):
        image = ndimage.gaussian_filter(brightness[tissue], 0.9 / spacing) * (1 + 0.03 * texture(2))
        image += 0.02 * random.standard_normal(shape, np.float32)
        images[name] = (np.maximum(image * 600, 1) * brain).astype(np.int16)
    affine = np.diag([spacing, spacing, spacing, 1.0])
    affine[:3, 3] = -np.array(shape) / 2 * spacing
    return images, SCHEMES[DEFAULT_SCHEME].to_labels(regions), Grid.from_affine(shape, affine)


def write_synthetic_study(folder: Path) -> None:
    """The head as a study called ``synthetic``."""
    images, _, grid = synthetic_head()
    for name, image in images.items():
        write_image(folder / f"synthetic_{name.lower()}.nii.gz", image, grid)
