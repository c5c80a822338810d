import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from custom_nets.training.augmentation.intensity import RandThickSlicesd


@given(st.integers(0, 1000))
def test_thick_slices_stay_z_scores(seed):
    texture = ndimage.gaussian_filter(
        np.random.default_rng(seed).normal(size=(4, 32, 32, 32)), (0, 3, 3, 3), mode="wrap"
    )
    image = torch.from_numpy(texture / np.sqrt(np.square(texture).mean(axis=(1, 2, 3), keepdims=True))).float()
    thicken = RandThickSlicesd(prob=1, thickest=7).set_random_state(seed)
    thick = thicken({"image": image.clone(), "scanned": torch.ones(4, 32, 32, 32, dtype=torch.bool)})["image"]
    np.testing.assert_allclose(thick.square().mean((1, 2, 3)), 1, atol=0.03)
    assert not torch.equal(thick, image)
