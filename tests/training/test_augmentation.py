import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from custom_nets.training.augmentation.intensity import (
    RandBiasFieldd,
    RandContrastd,
    RandNoised,
    RandScaleAndShiftd,
    RandThickSlicesd,
)
from custom_nets.training.augmentation.lesions import (
    RandFadeTumourd,
    RandRemoveEnhancementd,
    RandSyntheticLesiond,
    RandWhiteMatterSpotsd,
)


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


def patch_of(tumour=True):
    """Noise around zero, with a tumour that is 2 brighter and whose middle enhances by 3 more."""
    image, label = (
        torch.randn(4, 32, 32, 32, generator=torch.Generator().manual_seed(0)) * 0.1,
        torch.zeros(3, 32, 32, 32),
    )
    image[0] += 0.5
    label[0, 6:26, 6:26, 6:26] = label[1:, 12:20, 12:20, 12:20] = tumour
    image += 2 * label[0]
    image[1] += 3 * label[2]
    return {"image": image, "label": label, "scanned": image != 0, "unknown": label > 1}


def change(transform, seed, tumour=True):
    """The patch after the transform, and the difference in its image."""
    patch = transform.set_random_state(seed)(patch_of(tumour))
    return patch, patch["image"] - patch_of(tumour)["image"]


@given(st.integers(0, 1000))
def test_the_intensity_transforms_change_each_sequence_within_their_strength(seed):
    before = patch_of()["image"].flatten(1)
    for transform in (RandScaleAndShiftd(1, 0.3), RandContrastd(1, 0.6)):
        after = change(transform, seed)[0]["image"].flatten(1)
        slopes = (after.amax(1) - after.amin(1)) / (before.amax(1) - before.amin(1))
        assert len(set(slopes.tolist())) == 4
        assert 0.4 < slopes.min() < slopes.max() < 1.6
        assert after.gather(1, before.argsort(1)).diff().min() > -1e-5, "the order of intensities stays"
    assert change(RandNoised(1, 0.2, least=0.2), seed)[1].std((1, 2, 3)).tolist() == pytest.approx([0.2] * 4, abs=0.01)
    field = change(RandBiasFieldd(1, 0.08), seed)[1] / (patch_of()["image"] + 4)
    assert field.diff(dim=1).abs().max() < 0.02 < field.abs().max() < 0.4
    assert not change(RandNoised(0, 0.2), seed)[1].any()


@given(st.integers(0, 1000))
def test_a_faded_tumour_keeps_some_contrast_and_its_labels(seed):
    patch, difference = change(RandFadeTumourd(1), seed)
    assert -1.45 < difference[3, 10:22, 10:22, 10:22].mean() < 0
    assert not difference[:, :4].any()
    assert torch.equal(patch["label"], patch_of()["label"])


def test_a_core_without_its_enhancement_is_still_core():
    patch, _ = change(RandRemoveEnhancementd(1), 0)
    assert patch["image"][1, 12:20, 12:20, 12:20].mean().item() == pytest.approx(
        patch["image"][1, 7:11, 7:11, 7:11].mean().item(), abs=0.05
    )
    assert patch["label"].sum((1, 2, 3)).tolist() == [8000, 512, 0]


@given(st.integers(0, 1000))
def test_a_synthetic_lesion_is_labelled_and_spots_are_not(seed):
    patch, difference = change(RandSyntheticLesiond(1), seed, tumour=False)
    lesion = patch["label"][0] > 0
    assert difference[3][lesion].mean() > 0.5 > 0 > difference[0][lesion].mean()
    assert (torch.equal(patch["unknown"][1], lesion), patch["label"][1:].any()) == (True, False)
    assert not change(RandSyntheticLesiond(1), seed)[1].any(), "a real tumour is left alone"
    patch, difference = change(RandWhiteMatterSpotsd(1), seed, tumour=False)
    assert (patch["label"].any(), (difference[3] > 0.5).float().mean() < 0.15, difference[3].min()) == (False, True, 0)


def test_members_can_differ_in_recipe():
    fade = RandFadeTumourd([0, 1])
    assert [fade(patch_of() | {"member": member})["image"].equal(patch_of()["image"]) for member in range(3)] == [
        True,
        False,
        True,
    ]
