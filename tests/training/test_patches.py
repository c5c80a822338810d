from types import SimpleNamespace

import numpy as np
import pytest
import torch

from custom_nets.core.labels import REGIONS
from custom_nets.networks import Ensemble, MultiClassMember, MultiView
from custom_nets.networks.cascade.member import Cascade
from custom_nets.training.cascade_patches import CascadePatchSampler
from custom_nets.training.patches import PatchSampler


def case_of(volumes):
    regions = [np.argwhere(volumes[-1] > region) for region in range(3)]
    sizes = tuple(map(len, regions))
    return SimpleNamespace(
        volumes=lambda: torch.from_numpy(volumes), region_voxels=lambda: regions, regions=REGIONS, sizes=sizes
    )


def test_large_patches_lie_anywhere_in_the_brain_and_not_mostly_in_its_corners():
    volumes = np.zeros((5, 35, 44, 36), np.float16)
    volumes[:3] = np.indices(volumes.shape[1:])
    sampler, random = PatchSampler([32] * 3, 0, 0, 1, {}), np.random.RandomState(0)
    starts = np.array([sampler(case_of(volumes), 0, random)["image"][:3, 0, 0, 0].tolist() for _ in range(300)])
    assert [sorted(set(axis)) for axis in starts.T.tolist()] == [list(range(n)) for n in (4, 13, 5)]
    # Eight of the 260 places are corners.
    assert ((starts == 0) | (starts == [3, 12, 4])).all(axis=1).mean() < 0.08


def striped_case():
    """Each sequence shows the number of regions that a voxel lies in, plus one."""
    depth = np.random.default_rng(0).integers(0, 4, (10, 12, 11)).repeat(3, 0).repeat(3, 1).repeat(3, 2)
    return case_of(np.stack([depth + 1] * 4 + [depth]).astype(np.float16))


def test_a_deformed_patch_keeps_its_labels_on_its_image():
    augmentation = {"flip_axes": [0, 1, 2], "rotation_degrees": 20}
    patches = [
        PatchSampler([12] * 3, 1, 1, 1, augmentation, elastic_mm=mm)(striped_case(), 0, np.random.RandomState(1))
        for mm in (0, 1)
    ]
    middle = np.s_[4:8, 4:8, 4:8]
    torch.testing.assert_close(patches[1]["label"].sum(0)[middle] + 1, patches[1]["image"][0][middle])
    assert (patches[0]["image"] - patches[1]["image"]).abs().mean() > 0.1


@pytest.mark.parametrize("multi_class", [False, True])
def test_a_cascades_label_lies_on_the_central_slices_of_its_slab(multi_class):
    stages = [MultiView(16, network={"width": 4, "classes": 4 if multi_class else 2}) for _ in range(3)]
    member = MultiClassMember(stages[0]) if multi_class else Cascade(*stages)
    sampler, random = (
        CascadePatchSampler(Ensemble([member]), 13, 0, 1, {"flip_axes": [0, 1, 2]}),
        np.random.RandomState(0),
    )
    for index, (region, _, view) in enumerate(sampler.networks):
        patch = sampler(striped_case(), index, random)
        assert view(patch["image"][None]).shape[1:] == patch["label"].shape
        shown = patch["image"][0].narrow(view.slice_axis, 4, 5).long()
        expected = shown - 1 if multi_class else (shown - 1 > region).long()
        assert torch.equal(patch["label"].sum(0), (shown > 0).float())
        assert torch.equal(patch["label"].argmax(0)[shown > 0], expected[shown > 0])
