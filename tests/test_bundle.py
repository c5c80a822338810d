"""The shipped weights, and what MONAI's tools expect of a bundle."""

import shutil

import monai.bundle
import numpy as np
import onnx.reference
import pytest
import torch
from monai.bundle import ConfigParser, ConfigWorkflow

import custom_nets
from custom_nets.core.overlap import dice
from custom_nets.files import BUNDLE_ROOT, CONFIGS
from custom_nets.inference.onednn import runs_bfloat16
from custom_nets.networks import load_ensemble
from custom_nets.networks.description import describe
from custom_nets.studies.phantom import synthetic_head
from tests.support import BRATS, ORIGINALS, ROOT, load, needs_real_data, read_csv, write_study

SHIPPED = BUNDLE_ROOT / "models" / "model.pt"
FILES = {"meta_file": str(CONFIGS / "metadata.json"), "config_file": str(CONFIGS / "inference.json")}
OUTPUT_CHANNELS = "_meta_#network_data_format#outputs#pred#num_channels"


@pytest.mark.parametrize(("config", "kind"), [("train", "train"), ("inference", "infer")])
def test_the_required_properties(config, kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    workflow = ConfigWorkflow(str(CONFIGS / f"{config}.json"), workflow_type=kind, logging_file=False)
    workflow.initialize()
    assert workflow.check_properties() == []
    assert list(tmp_path.iterdir()) == []


def test_the_metadata_fits_the_network():
    monai.bundle.verify_net_in_out("network_def", device="cpu", any=20, **FILES)
    with pytest.raises(ValueError, match="channel"):
        monai.bundle.verify_net_in_out("network_def", device="cpu", any=20, **FILES, **{OUTPUT_CHANNELS: 4})
    assert ConfigParser.load_config_file(FILES["meta_file"])["version"] == custom_nets.__version__


def test_the_shipped_members_are_those_that_training_makes():
    training = ConfigParser(ConfigParser.load_config_file(CONFIGS / "train.json"))
    kinds = [describe(training.get_parsed_content(name)) for name in ("member_3d", "member_2_5d")]
    assert {kinds.index(describe(member)) for member in load_ensemble(SHIPPED).members} == {0, 1}
    assert SHIPPED.stat().st_size < 15e6


def test_monais_loader_returns_the_trained_network():
    loaded, image = (
        monai.bundle.load("bundle", bundle_dir=BUNDLE_ROOT.parent, device="cpu"),
        torch.randn(1, 4, 16, 16, 16),
    )
    torch.testing.assert_close(loaded.eval()(image), load_ensemble(SHIPPED)(image))
    assert loaded.fitted == load_ensemble(SHIPPED).fitted != {}


@torch.no_grad()
def test_exports_match_eager(tmp_path):
    image = torch.randn(1, 4, 20, 16, 12)
    image[:, :, 4:14, 3:13] += 3
    eager, arguments = load_ensemble(SHIPPED)(image), {"ckpt_file": str(SHIPPED), **FILES}
    assert eager.max() > 0.1
    monai.bundle.ckpt_export("network_def", str(tmp_path / "model.ts"), **arguments)
    torch.testing.assert_close(torch.jit.load(tmp_path / "model.ts")(image), eager)
    monai.bundle.onnx_export(
        "network_def", str(tmp_path / "model.onnx"), input_shape=image.shape, use_trace=True, **arguments
    )
    session = onnx.reference.ReferenceEvaluator(str(tmp_path / "model.onnx"))
    np.testing.assert_allclose(session.run(None, {session.input_names[0]: image.numpy()})[0], eager, atol=1e-4)


def test_the_manuals_plug_in(cohort, study, tmp_path):
    (overlay := tmp_path / "segresnet.json").write_text(
        (ROOT / "bundle/docs/extending.md").read_text().split("```json")[1].split("```")[0]
    )
    options = {"epochs": 1, "steps_per_epoch": 1, "patch_size": [16, 16, 16], "workers": 0, "folds": 0}
    weights = custom_nets.train(cohort, tmp_path / "run", overlays=[overlay], **options)
    (result,) = custom_nets.segment(study, tmp_path / "out", weights=[weights, SHIPPED], overlays=[overlay])
    assert result["samples"] == 1 + len(load_ensemble(SHIPPED).members)
    with pytest.raises(custom_nets.InputError, match="SegResNet; add the config"):
        custom_nets.segment(study, tmp_path / "out", weights=weights)


def test_the_shipped_weights_find_the_synthetic_tumour_and_none_where_there_is_none(tmp_path):
    truths = {}
    for case in ("tumour", "healthy"):
        images, truths[case], grid = synthetic_head(tumour=case == "tumour")
        write_study(tmp_path / "cases" / case, affine=grid.affine, seg=None, **images)
    healthy, tumour = custom_nets.segment(tmp_path / "cases", tmp_path / "out")
    assert dice(load(tmp_path / "out/tumour/tumour.nii.gz") > 0, truths["tumour"] > 0) > 0.85
    assert (tumour["status"], tumour["review"], tumour["regions"]["ET"]["review"]) == ("ok", False, False)
    assert 0 < tumour["lesions"][0]["enhancing_diameters_mm"][0] < tumour["lesions"][0]["diameters_mm"][0]
    assert not load(tmp_path / "out/healthy/healthy.nii.gz").any()
    assert "no tumour was found" in healthy["review_reasons"]


@needs_real_data
@pytest.mark.skipif(not runs_bfloat16(), reason="this CPU has no bfloat16 convolutions")
def test_bfloat16_changes_next_to_nothing(tmp_path):
    case, outputs = BRATS[0], []
    for bfloat16 in (False, True):
        custom_nets.segment(ORIGINALS / case, tmp_path, bfloat16=bfloat16, report=False)
        outputs.append([load(tmp_path / case / f"{case}{end}.nii.gz") for end in ("", "_unc_whole")])
    (labels, uncertainty), (fast_labels, fast_uncertainty) = outputs
    assert all(dice(labels == label, fast_labels == label) > 0.995 for label in (1, 2, 3))
    assert 0 < abs(uncertainty.astype(int) - fast_uncertainty).max() <= 4


@needs_real_data
def test_the_shipped_weights_on_three_editions_of_real_studies(tmp_path):
    for case in BRATS:
        shutil.copytree(ORIGINALS / case, tmp_path / "cases" / case)
    custom_nets.segment(tmp_path / "cases", tmp_path / "out")
    means = custom_nets.evaluate(tmp_path / "cases", tmp_path / "out", tmp_path / "scores")["means"]
    assert means["dice"]["mean"]["value"] > 0.78
    assert min(float(row["dice"]) for row in read_csv(tmp_path / "scores/scores.csv") if row["region"] == "WT") > 0.85


def test_an_overlay_that_lists_our_members_serves_for_inference_too(segment, study):
    (result,) = segment(study, members=["%member_3d", "%member_2_5d"], report=False)
    assert result["samples"] == 2
