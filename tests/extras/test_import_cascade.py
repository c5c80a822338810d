"""Against the cascade authors' checkpoints."""

import numpy as np
import pytest
import torch

import custom_nets
from custom_nets.apps.cli import main
from custom_nets.networks import load_ensemble
from tests.support import ORIGINALS, REAL, needs_real_data

AUTHORS = REAL / "wang2017"


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    path = tmp_path_factory.mktemp("cascade") / "cascade.pt"
    assert main(["import-cascade", str(AUTHORS / "model17"), "-o", str(path)]) == 0
    return path


@needs_real_data
@pytest.mark.parametrize(
    ("name", "stage", "view"), [("wt32", 0, "axial"), ("tc32sg", 1, "sagittal"), ("en32cr", 2, "coronal")]
)
def test_the_authors_logits(imported, name, stage, view):
    expected = np.load(AUTHORS / "expected" / "logits.npz")
    network = load_ensemble(imported).members[0].stages()[stage].views[view].network.train()
    logits = network(torch.from_numpy(expected["input"]).movedim(-1, 1)).movedim(1, -1)
    np.testing.assert_allclose(logits.detach(), expected[name], atol=1e-3)


@needs_real_data
def test_a_real_study_scores_as_with_the_authors_procedure(imported, tmp_path):
    study = ORIGINALS / "BraTS-GLI-00000-000"
    custom_nets.segment(study, tmp_path / "out", weights=imported)
    summary = custom_nets.evaluate(study, tmp_path / "out", tmp_path / "scores", baseline_dir=AUTHORS / "expected")
    assert min(each["value"] for each in summary["comparison"]["differences"]["dice"].values()) > -0.02


def test_a_folder_without_checkpoints(tmp_path, capsys):
    assert main(["import-cascade", str(tmp_path), "-o", str(tmp_path / "cascade.pt")]) == 1
    assert "msnet_wt32_*.ckpt.index" in capsys.readouterr().err
