"""Each overlay trains for a step and predicts with the result."""

import pytest
import torch

import custom_nets
from custom_nets.inference.onednn import runs_bfloat16
from custom_nets.networks import load_ensemble
from tests.support import TINY, load, small_head, write_study

SLIM = {"aunet#widths": [4] * 6}
PAPER = {"patch_size": [64, 32, 32]}
CASCADE = {"planes": [24, 16, 16], "width": 8, "batch_size": 2}
RECIPES = [
    (["aunet_paper"], PAPER | SLIM, 7),
    (["aunet_paper"], PAPER | {"members": ["%member_3d", "%member_2_5d"], "selection": False, "folds": 0}, 2),
    (["aunet_paper", "aunet_single_plane"], PAPER | {f"members#{n}#network#widths": [4] * 6 for n in range(3)}, 3),
    ([TINY, "t1c_flair"], {}, 2),
    ([TINY], {"sequences": "T1,T1c,FLAIR"}, 2),
    (["cascade"], CASCADE, 9),
    (["cascade", "cascade_axial", "paper_augmentation"], CASCADE, 3),
    (["cascade", "cascade_isotropic"], CASCADE, 9),
    (["cascade", "cascade_multiclass"], CASCADE, 3),
    (["unet", "paper_augmentation"], {"patch_size": [32, 32, 32]}, 1),
]


@pytest.mark.parametrize(("overlays", "options", "networks"), RECIPES, ids=[recipe[0][-1][-20:] for recipe in RECIPES])
def test_a_recipe(cohort, tmp_path, overlays, options, networks):
    weights = custom_nets.train(
        cohort, tmp_path / "run", overlays=overlays, epochs=1, steps_per_epoch=1, workers=0, **options
    )
    checkpoint = torch.load(tmp_path / "run" / "checkpoint.pt", mmap=True)
    assert {int(state["step"]) for state in checkpoint["optimizer"]["state"].values()} == {1}
    assert len(checkpoint["optimizer"]["state"]) == sum(
        len(g["params"]) for g in checkpoint["optimizer"]["param_groups"]
    )

    corner = {name: voxels[:, 20:52, 20:52] for name, voxels in small_head().items()}
    plug_in = ["unet"] if "unet" in overlays else []
    (result,) = custom_nets.segment(
        write_study(tmp_path / "head", **corner),
        tmp_path / "out",
        weights=weights,
        overlays=plug_in,
        skip_checks=True,
        bfloat16=True,
    )
    assert load(tmp_path / "out/head/head.nii.gz").shape == corner["seg"].shape
    assert result["settings"]["thresholds"]["all_core_if_none"] == ("aunet_paper" in overlays)
    assert result["settings"]["bfloat16"] == (TINY in overlays and runs_bfloat16())
    if not plug_in:
        members = load_ensemble(weights).members
        assert (result["samples"], sum(len(m.trainable_networks()) for m in members)) == (len(members), networks)


def test_a_cascade_mixes_with_aunets(cohort, segment, study, tiny_run, tmp_path):
    options = {"epochs": 1, "steps_per_epoch": 1, "workers": 0, "folds": 0, **CASCADE}
    cascade = custom_nets.train(cohort, tmp_path / "run", overlays=["cascade", "cascade_axial"], **options)
    assert segment(study, weights=[tiny_run, cascade])[0]["samples"] == 3
    assert segment(study, weights=[tiny_run, cascade], sequences="T1c,FLAIR")[0]["samples"] == 2


def test_the_papers_epoch_has_a_step_for_each_case(cohort, tmp_path):
    options = PAPER | SLIM | {"members": ["%member_3d"], "selection": False, "folds": 0, "epochs": 1}
    weights = custom_nets.train(cohort, tmp_path, overlays=["aunet_paper"], **options)
    assert load_ensemble(weights).training_record["runs"][0]["steps_per_epoch"] == round(0.8 * 3)
