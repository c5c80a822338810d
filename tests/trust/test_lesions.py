"""Sides and diameters of synthetic shapes with known answers."""

from types import SimpleNamespace

import numpy as np
import pytest

from custom_nets.studies.reading.frame import Frame
from custom_nets.studies.reading.images import Grid
from custom_nets.trust.lesions import axial_diameters, describe_lesions


def turned_axes(spacing, degrees, extent_mm=190):
    x, y, z = np.ogrid[tuple(slice(-extent_mm / 2, extent_mm / 2, step) for step in spacing)]
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return cos * x + sin * y, cos * y - sin * x, z


@pytest.mark.parametrize("spacing", [(1, 1, 1), (0.5, 0.9, 6)])
@pytest.mark.parametrize("degrees", [0, 31, 100])
def test_an_ellipsoids_diameters_are_its_axial_axes(spacing, degrees):
    x, y, z = turned_axes(spacing, degrees, 96)
    ellipsoid = (x / 25) ** 2 + (y / 12) ** 2 + (z / 40) ** 2 < 1
    assert axial_diameters(ellipsoid, np.array(spacing)) == pytest.approx([50, 24], abs=1)


def test_no_diameter_crosses_a_hole():
    x, y, z = turned_axes((0.5, 0.5, 5), 0, 60)
    ring = (abs(np.hypot(x, y) - 20) < 5) & (z == 0)
    # A chord of the outer circle, of 25 mm, that touches the inner one, of 15 mm.
    assert axial_diameters(ring, np.array([0.5, 0.5, 5])) == pytest.approx([40, 40], abs=1.5)


@pytest.mark.parametrize(("offset_mm", "side"), [(-11, "left"), (0, "bilateral"), (11, "right")])
@pytest.mark.parametrize("degrees", [0, 15])
def test_the_side_follows_a_turned_heads_midline(offset_mm, side, degrees):
    x, y, z = turned_axes((2, 2, 2), degrees)
    brain = (x / 65) ** 2 + (y / 85) ** 2 + (z / 55) ** 2 < 1
    tumour = (x - offset_mm) ** 2 + (y - 60) ** 2 + z**2 < 10**2
    grid = Grid.from_affine(brain.shape, np.diag([2, 2, 2, 1]))
    scan = SimpleNamespace(brain=brain, frame=Frame(grid, tuple(slice(0, size) for size in brain.shape)))
    (lesion,) = describe_lesions(scan, tumour, tumour * 1.0, np.zeros_like(tumour))
    assert (lesion["side"], lesion["enhancing_diameters_mm"]) == (side, [0, 0])
