"""Real MONAI Label servers on loopback, driven by MONAI Label's own client with what 3D Slicer sends."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import requests
import SimpleITK
import torch
from monailabel.client import MONAILabelClient
from monailabel.client.client import MONAILabelClientException

import custom_nets
from custom_nets.apps.cli import main
from custom_nets.apps.monai_label.workspace import MODEL_NAME, Workspace
from custom_nets.networks import load_ensemble
from custom_nets.studies.finding.discovery import find_studies
from custom_nets.trust.verdict import trust_score
from tests.support import AFFINE, TINY, free_port, load, small_head, write_study

INFER = {"device": "cpu", "model_filename": "model.pt", "result_extension": ".nrrd", "result_dtype": "uint8"}
TRAIN = {"device": "cpu", "pretrained": True, "max_epochs": 1, "val_split": 0.5, "multi_gpu": True, "gpus": "all"}
TRAIN |= {
    "tracking": "None",
    "tracking_uri": "",
    "tracking_experiment_name": "",
    "run_id": "",
    "model_filename": "model.pt",
}
LPS = np.diag([-1, -1, 1, 1]) @ AFFINE


@contextlib.contextmanager
def server(command, port):
    process = subprocess.Popen(list(map(str, command)), env=os.environ | {"MLFLOW_DISABLE_TELEMETRY": "true"})
    try:
        for _ in range(600):
            assert process.poll() is None
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.5)
        # The client saves an answer under the server's name for it, which the server deletes from the shared folder.
        with tempfile.TemporaryDirectory() as downloads:
            yield MONAILabelClient(f"http://127.0.0.1:{port}", tmpdir=downloads)
    finally:
        process.kill()
        process.wait()


def trained(client):
    client.train_start(MODEL_NAME, dict(TRAIN))
    for _ in range(600):
        time.sleep(0.5)
        if (status := client.train_status())["status"] not in ("SUBMITTED", "RUNNING"):
            break
    assert status["status"] == "DONE", status["details"]


def quick_training(bundle, **settings):
    path = bundle / "configs" / "train.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"patch_size": [32] * 3, "workers": 0, **settings}))


def assert_same_image(served, written):
    served, written = SimpleITK.ReadImage(served), SimpleITK.ReadImage(written)
    assert served.IsSameImageGeometryAs(written)
    assert SimpleITK.GetArrayViewFromImage(written).any()
    # The command line folds normalisation away, which can tip a voxel that lies on a threshold.
    assert np.count_nonzero(SimpleITK.GetArrayViewFromImage(served) != SimpleITK.GetArrayViewFromImage(written)) < 20


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    """One study with labels 1/2/4 and three without, and what the command line makes of them."""
    folder, labels = tmp_path_factory.mktemp("label"), small_head()["seg"]
    write_study(folder / "cases" / "labelled", affine=LPS, seg=np.where(labels == 3, 4, labels).astype(np.uint8))
    for seed in (1, 2, 3):
        write_study(folder / "cases" / f"new{seed}", seed, affine=LPS, seg=None)
    results = custom_nets.segment(folder / "cases", folder / "out", bfloat16=False)
    return folder, {result["case"]: result for result in results}


def test_an_annotators_round_in_our_app(cases, tmp_path):
    (folder, results), port, space = cases, free_port(), Workspace(tmp_path / "space")
    space.install_app()
    quick_training(bundle := space.app / "model" / MODEL_NAME)
    shipped = (bundle / "models" / "model.pt").read_bytes()
    command = [
        Path(sys.executable).with_name("gliomaseg"),
        "label",
        folder / "cases",
        "-o",
        tmp_path / "space",
        "--port",
        port,
    ]
    with server(command, port) as client:
        assert client.info()["datastore"]["completed"] == 1
        least, second, _ = sorted(("new1", "new2", "new3"), key=lambda case: trust_score(results[case]))
        assert client.next_sample("least_trusted", {})["id"] == least

        labels, answer = client.infer(MODEL_NAME, least, dict(INFER))
        assert_same_image(labels, folder / "out" / least / f"{least}.nii.gz")
        assert answer["review_reasons"] == results[least]["review_reasons"]
        corrected = SimpleITK.ReadImage(labels)
        corrected[30, 30, 30] = 1
        SimpleITK.WriteImage(corrected, tmp_path / "corrected.seg.nrrd")
        client.save_label(least, str(tmp_path / "corrected.seg.nrrd"), params={"label_info": []})
        assert client.next_sample("least_trusted", {})["id"] == second

        with pytest.raises(MONAILabelClientException, match="holds 1 volumes"):
            client.infer(MODEL_NAME, "", dict(INFER), file=str(folder / "cases/new1/new1_t1.nii.gz"))
        url = f"http://127.0.0.1:{port}/info/"
        for headers in ({"Origin": "http://page.example"}, {"Host": "page.example"}):
            assert requests.get(url, headers=headers).status_code == 403

        trained(client)
        assert (answer["calibrated"], client.infer(MODEL_NAME, least, dict(INFER))[1]["calibrated"]) == (True, False)
    assert next(bundle.glob("runs/*/earlier.pt")).read_bytes() == shipped != (bundle / "models/model.pt").read_bytes()

    assert main(["export-labels", str(tmp_path / "space"), "-o", str(tmp_path / "exported")]) == 0
    exported = nib.load(tmp_path / "exported" / f"{least}_seg.nii.gz")
    np.testing.assert_array_equal(exported.affine, LPS)
    np.testing.assert_array_equal(exported.dataobj, SimpleITK.GetArrayFromImage(corrected).T)
    np.testing.assert_array_equal(load(tmp_path / "exported/labelled_seg.nii.gz"), small_head()["seg"])
    weights = custom_nets.train(tmp_path / "exported/cases.csv", tmp_path / "run", overlays=[TINY], epochs=1)
    assert load_ensemble(weights).training_record["runs"][0]["cases"] == 2


def test_the_bundle_unchanged_in_the_stock_app(cases, tmp_path):
    (folder, results), port, space = cases, free_port(), Workspace(tmp_path)
    space.install_app()
    assert space.stage(find_studies(folder / "cases"), None) == []
    shutil.copy(Path(sys.prefix) / "monailabel/sample-apps/monaibundle/main.py", space.app)
    shutil.copy(folder / "out/new1/new1.nii.gz", space.labels)
    quick_training(bundle := space.app / "model" / MODEL_NAME, learning_rate=0)
    before = load_ensemble(bundle / "models")
    command = [sys.executable, "-m", "monailabel.main", "start_server", "--app", space.app, "--studies", space.studies]
    command += ["--host", "127.0.0.1", "--port", port, "--conf", "models", MODEL_NAME]
    with server([*command, "--conf", "zoo_source", "local", "--conf", "sam2", "false"], port) as client:
        assert client.info()["models"][MODEL_NAME]["labels"] == {"necrotic core": 1, "oedema": 2, "enhancing tumour": 3}
        labels, answer = client.infer(MODEL_NAME, "new2", dict(INFER))
        assert_same_image(labels, folder / "out/new2/new2.nii.gz")
        assert answer["regions"]["WT"]["volume_ml"] == pytest.approx(
            results["new2"]["regions"]["WT"]["volume_ml"], abs=0.02
        )
        assert answer["review"] == results["new2"]["review"]
        entropy, _ = client.infer(MODEL_NAME, "new2", INFER | {"show": "uncertainty_core"})
        assert_same_image(entropy, folder / "out/new2/new2_unc_core.nii.gz")
        trained(client)
    after = load_ensemble(bundle / "models")
    torch.testing.assert_close(list(after.parameters()), list(before.parameters()), atol=0, rtol=0)
    assert len(after.training_record["runs"]) == len(before.training_record["runs"]) + 1
