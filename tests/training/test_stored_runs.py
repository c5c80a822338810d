"""What a run remembers of its config, and what earlier releases stored."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import custom_nets
from custom_nets import InputError
from custom_nets.apps.cli import main
from custom_nets.files import CONFIGS
from custom_nets.networks import load_ensemble
from tests.support import TINY, load, read_csv

STORED = Path(__file__).parents[1] / "stored"
CASES, RELEASED = STORED / "format_1" / "cases", STORED / "release_0_2_0"


@pytest.fixture
def change_defaults(tmp_path, monkeypatch):
    """Stands for a later release, whose train.json has other values."""

    def change(**defaults):
        configs = shutil.copytree(CONFIGS, tmp_path / "configs")
        (configs / "train.json").write_text(json.dumps(json.loads((CONFIGS / "train.json").read_text()) | defaults))
        for module in ("apps.api", "training.stored_config"):
            monkeypatch.setattr(f"custom_nets.{module}.CONFIGS", configs)

    return change


def train(folder, **options):
    return custom_nets.train(CASES, folder, overlays=[TINY], **options)


def test_a_changed_default_does_no_harm(tmp_path, change_defaults):
    # With a constant rate, raising the epochs changes nothing else.
    steady = {"decay_share": 0, "frozen_share": 0}
    whole, _ = train(tmp_path / "whole", epochs=2, **steady), train(tmp_path / "run", epochs=1, **steady)
    change_defaults(
        batch_size=1, loss={"_target_": "custom_nets.training.RegionLoss", "cross_entropy": 9}, patch_transforms=[]
    )
    resumed = train(tmp_path / "run", epochs=2, **steady)
    torch.testing.assert_close(*(list(load_ensemble(each).parameters()) for each in (whole, resumed)), atol=0, rtol=0)
    assert json.loads((tmp_path / "run/config.json").read_text())["loss::cross_entropy"] == 1


@pytest.mark.parametrize("key", ["loss#cross_entropy", "patch_transforms#4#prob", "optimizer#momentum"])
def test_a_nested_key_may_be_neither_added_nor_dropped(tmp_path, key):
    train(tmp_path / "plain", epochs=1), train(tmp_path / "set", epochs=1, **{key: 0.5})
    for run, options in (("plain", {key: 0.5}), ("set", {})):
        with pytest.raises(InputError, match=f"another {key.split('#')[0]}"):
            train(tmp_path / run, **options)


def test_a_checkpoint_cannot_make_the_config_run_code(tmp_path):
    train(tmp_path, epochs=1)
    stored = torch.load(tmp_path / "checkpoint.pt")
    stored["config"]["settings"]["batch_size"] = f"$open({str(tmp_path / 'mark')!r}, 'w').write('ab')"
    torch.save(stored, tmp_path / "checkpoint.pt")
    train(tmp_path)
    assert not (tmp_path / "mark").exists()


def test_a_run_of_release_0_2_resumes_by_its_command_after_the_defaults_change(tmp_path, change_defaults):
    run, command = (
        shutil.copytree(RELEASED / "run", tmp_path / "run"),
        {"members": ["%member_3d"], "batch_size": 2, "patch_size": (24, 24, 24)},
    )
    change_defaults(
        learning_rates={"scratch": 0.5, "weights": 0.5}, tumour_share=0.1, fading_share=0.3, folds=3, batch_size=2
    )
    with pytest.raises(InputError, match="another batch_size"):
        train(run, **command | {"batch_size": 3})
    recipe = load_ensemble(train(run, epochs=2, **command)).training_record["runs"][-1]
    assert [recipe[key] for key in ("learning_rate", "tumour_share", "fading_share", "folds")] == [0.01, 0.7, 0, 10]
    assert [row["epoch"] for row in read_csv(run / "curves.csv")] == ["1", "2"]
    assert load_ensemble(train(run, epochs=3, **command)).training_record["runs"][-1] == recipe | {
        "epoch": 3,
        "epochs": 3,
    }


def test_weights_of_release_0_2_give_the_same_labels_and_estimates(tmp_path):
    (result,) = custom_nets.segment(CASES, tmp_path, weights=RELEASED / "calibrated.pt", bfloat16=False)
    labels = load(tmp_path / "synthetic/synthetic.nii.gz")
    # Another CPU may round a voxel at the threshold the other way.
    assert np.count_nonzero(labels != load(RELEASED / "labels.nii.gz")) <= 2 < np.count_nonzero(labels == 3)
    now, then = result["regions"]["WT"], json.loads((RELEASED / "regions.json").read_text())["WT"]
    assert now["estimated_dice"] == pytest.approx(then["estimated_dice"], abs=0.002)
    assert now["volume_interval_ml"][0] == pytest.approx(then["volume_interval_ml"][0], abs=0.005)


def test_set_can_make_a_key_null(tmp_path):
    overlay = tmp_path / "best.json"
    overlay.write_text(json.dumps({"selection": [{"among": [0, 1], "best": 1}]}))
    command = ["train", str(CASES), "-o", str(tmp_path), "--config", TINY, "--config", str(overlay)]
    assert main([*command, "--set", "selection=null"]) == 0
    assert len(load_ensemble(tmp_path).members) == 2
