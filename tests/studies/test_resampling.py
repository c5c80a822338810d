import numpy as np
import pytest
from nibabel.affines import from_matvec
from nibabel.eulerangles import euler2mat
from scipy import ndimage

from custom_nets.studies.reading.frame import regrid
from custom_nets.studies.reading.images import Grid

TURNED_OVER = np.array([[0, -1, 0], [0, 0, 1], [1, 0, 0]])


@pytest.mark.parametrize("turn", [np.eye(3), TURNED_OVER, TURNED_OVER @ euler2mat(0.2, -0.1, 0.3)])
@pytest.mark.parametrize(("dtype", "order"), [("f4", 1), (">i2", 1), ("u1", 0), (bool, 0)])
def test_regridding_gives_what_scipy_gives(turn, dtype, order):
    voxels = np.random.default_rng(0).integers(0, 2 if dtype is bool else 200, (12, 15, 6)).astype(dtype)
    source = Grid.from_affine(voxels.shape, from_matvec(turn * [0.9, 1, 3.1], turn @ [-5.03, -7.11, -8.23]))
    target = Grid.from_affine((20, 11, 24), from_matvec(np.diag([1, 1.7, 0.8]), [-10, -9, -9]))
    to_source = np.linalg.inv(source.affine) @ target.affine
    expected = ndimage.affine_transform(voxels, to_source, output_shape=target.shape, order=order, mode="grid-constant")
    result = regrid(voxels, source, target, order)
    assert result.dtype == voxels.dtype
    np.testing.assert_allclose(result.astype(float), expected, atol=1 if dtype == ">i2" else 1e-3)
