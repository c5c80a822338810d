"""Real MONAI Label servers on loopback, driven by its own Slicer extension and client. The studies are synthetic."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pytest
import requests
import SimpleITK
import torch
from monailabel.client import MONAILabelClient
from monailabel.client.client import MONAILabelClientException
from nibabel.affines import from_matvec
from nibabel.eulerangles import euler2mat

import custom_nets
from custom_nets.apps.cli import main
from custom_nets.apps.monai_label.tasks import UNCERTAIN_SEGMENT, FineTune
from custom_nets.apps.monai_label.workspace import MODEL_NAME, Workspace
from custom_nets.core.sequences import SEQUENCES
from custom_nets.networks import load_ensemble
from custom_nets.studies.finding.discovery import find_studies
from custom_nets.studies.finding.served import TISSUES
from custom_nets.trust.verdict import trust_score
from tests.extras.slicer_window import slicer_window, voxels_of
from tests.support import AFFINE, ROOT, TINY, free_port, load, save, small_head, write_study

STORED = ROOT / "tests" / "stored"
INFER = {"device": "cpu", "result_extension": ".nrrd", "result_dtype": "uint8"}
LPS = np.diag([-1, -1, 1, 1]) @ AFFINE
OBLIQUE = from_matvec(euler2mat(0.2, -0.1, 0.3) @ np.diag([-0.9, 1, 1.2]), [40, -20, 7])
GRIDS = {"ras": AFFINE, "lps": LPS, "oblique": OBLIQUE}


@contextlib.contextmanager
def server(command, folder):
    port = free_port()
    process = subprocess.Popen(
        list(map(str, [*command, "--port", port])), env=os.environ | {"MLFLOW_DISABLE_TELEMETRY": "true"}
    )
    try:
        for _ in range(600):
            assert process.poll() is None
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.5)
        # The client saves an answer under the server's name for it, which the server deletes from the shared folder.
        (downloads := folder / "downloads").mkdir()
        yield MONAILabelClient(f"http://127.0.0.1:{port}", tmpdir=str(downloads))
    finally:
        process.kill()
        process.wait()


def our_server(cases, folder, *flags):
    return server([Path(sys.executable).with_name("gliomaseg"), "label", cases, "-o", folder, *flags], folder)


def train_from(window, client):
    window.train(MODEL_NAME, max_epochs=1, val_split=0.5)
    for _ in range(600):
        if (status := client.train_status())["status"] not in ("SUBMITTED", "RUNNING"):
            break
        time.sleep(0.5)
    assert status["status"] == "DONE", status["details"]


def workspace_for_quick_training(folder, **settings):
    (space := Workspace(folder)).install_app()
    space.install_weights()
    path = space.bundle / "configs" / "train.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"patch_size": [32] * 3, "workers": 0, **settings}))
    return space


def answer_of(client, case, file=None, **options):
    labels, _ = client.infer(MODEL_NAME, case, INFER | options, file=file)
    return SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(labels)).T


def segment_of(window, name, affine):
    return voxels_of(window.segment(name), affine) > 0


def segments_of(window, affine):
    return sum(value * segment_of(window, name, affine) for name, value in TISSUES.items())


def stroke_through(labels):
    """A line that crosses the tumour and the healthy brain beside it."""
    stroke, (_, y, z) = np.zeros(labels.shape, bool), np.argwhere(labels).mean(axis=0).astype(int)
    stroke[15:45, y, z] = True
    return stroke


@pytest.fixture
def open_slicer():
    with contextlib.ExitStack() as windows:
        yield lambda *arguments, **options: windows.enter_context(slicer_window(*arguments, **options))


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """One study with labels 1/2/4, one on each grid without labels, and what the command line makes of them."""
    folder, labels = tmp_path_factory.mktemp("label"), small_head()["seg"]
    write_study(folder / "cases/labelled", affine=LPS, seg=np.where(labels == 3, 4, labels).astype(np.uint8))
    for seed, (case, affine) in enumerate(GRIDS.items(), 1):
        write_study(folder / "cases" / case, seed, affine, seg=None)
    # A sequence on a grid of its own, which staging must not resample before the ensemble does.
    save(folder / "cases/ras/ras_t2.nii.gz", small_head(1)["T2"][:, :, ::2], AFFINE @ np.diag([1, 1, 2, 1]))
    results = {result["case"]: result for result in custom_nets.segment(folder / "cases", folder / "out")}
    labels = {case: load(folder / "out" / case / f"{case}.nii.gz") for case in results}
    return SimpleNamespace(cases=folder / "cases", out=folder / "out", results=results, labels=labels)


def test_an_annotators_round_in_our_app(cohort, tmp_path, open_slicer):
    space, drawn = workspace_for_quick_training(tmp_path), {}
    shipped = (space.bundle / "models/model.pt").read_bytes()
    with our_server(cohort.cases, tmp_path) as client:
        assert client.info()["datastore"]["completed"] == 1
        ranked = sorted(GRIDS, key=lambda case: (trust_score(cohort.results[case]), case))
        for case, extension in zip(ranked, (".nii.gz", ".nrrd", ".seg.nrrd"), strict=True):
            window = open_slicer(tmp_path / case, client.get_server_url(), space.slicer_script, extension)
            assert window.next_sample("least_trusted") == case
            affine = GRIDS[case]
            for sequence, image in {"t1c": window.background(), "flair": window.foreground()}.items():
                shown = voxels_of(image, affine)
                np.testing.assert_array_equal(shown, load(cohort.cases / case / f"{case}_{sequence}.nii.gz"))
            assert window.volume_name() == f"{case} ({cohort.results[case]['status']})"
            np.testing.assert_array_equal(segments_of(window, affine), labels := cohort.labels[case])

            window.paint("enhancing tumour", stroke := stroke_through(labels), affine)
            window.remove_segment("necrotic core")
            drawn[case] = np.where(stroke, 3, labels * (labels != 1))
            window.run(show="uncertainty_core")
            uncertain, percent = (
                segment_of(window, UNCERTAIN_SEGMENT, affine),
                load(cohort.out / case / f"{case}_unc_core.nii.gz"),
            )
            assert percent[uncertain].min() >= 85 >= percent[~uncertain].max()
            assert drawn[case][uncertain].any()
            assert window.submit() == []
            np.testing.assert_array_equal(load(space.labels / f"{case}.nii.gz"), drawn[case])

        before = client.infer(MODEL_NAME, "lps", dict(INFER))[1]
        train_from(window, client)
        after = client.infer(MODEL_NAME, "lps", dict(INFER))[1]
    assert before["regions"] == cohort.results["lps"]["regions"]
    assert (before["calibrated"], after["calibrated"]) == (True, False)
    assert next(space.bundle.glob("runs/*/earlier.pt")).read_bytes() == shipped

    assert main(["export-labels", str(tmp_path), "-o", str(tmp_path / "exported")]) == 0
    for case, labels in (drawn | {"labelled": small_head()["seg"]}).items():
        exported = nib.load(tmp_path / "exported" / f"{case}_seg.nii.gz")
        np.testing.assert_array_equal(exported.affine, nib.load(cohort.cases / case / f"{case}_t1c.nii.gz").affine)
        np.testing.assert_array_equal(exported.dataobj, labels)
    weights = custom_nets.train(tmp_path / "exported/cases.csv", tmp_path / "run", overlays=[TINY], epochs=1)
    assert load_ensemble(weights).training_record["runs"][0]["cases"] == 4


def test_what_our_app_refuses_and_keeps(cohort, tmp_path, open_slicer):
    outline = np.roll(cohort.labels["lps"] > 0, 3, axis=0)
    write_study(tmp_path / "cases/head", 2, LPS, seg=outline.astype(np.uint8))
    with our_server(tmp_path / "cases", tmp_path, "--label_scheme", "whole_tumour") as client:
        space, url = Workspace(tmp_path), client.get_server_url()
        for headers in ({"Origin": "http://page.example"}, {"Host": "page.example"}):
            assert requests.get(f"{url}/info/", headers=headers).status_code == 403
        one_sequence = str(tmp_path / "cases/head/head_t1.nii.gz")
        with pytest.raises(MONAILabelClientException, match="one sequence of four"):
            answer_of(client, "", one_sequence)
        with pytest.raises(MONAILabelClientException, match="another image is staged as head"):
            client.upload_image(one_sequence, "head")

        window = open_slicer(tmp_path / "window", url, extension=".seg.nrrd")
        assert window.next_sample("random") == "head"
        window.run(show="labels_in_outline")
        labels = np.where(np.isin(cohort.labels["lps"], (1, 3)), cohort.labels["lps"], 2) * outline
        np.testing.assert_array_equal(segments_of(window, LPS), labels)

        window.add_segment("cyst")
        window.paint("cyst", stroke := stroke_through(labels), LPS, overwrite=False)
        (error,) = window.submit()
        assert "'cyst' is no tissue" in error
        window.rename_segment("cyst", "Necrotic core")
        (error,) = window.submit()
        assert "voxels with another tissue" in error
        assert (len(list(tmp_path.glob("submitted/head/*/label.seg.nrrd"))), list(space.labels.iterdir())) == (2, [])
        window.paint("cyst", stroke, LPS)
        assert window.submit() == []
        np.testing.assert_array_equal(load(space.labels / "head.nii.gz"), labels := np.where(stroke, 1, labels))

        # To correct a labelled study, the annotator opens its file by hand and imports the label.
        window = open_slicer(tmp_path / "again", url)
        window.open_by_hand(space.image("head"), "head")
        window.import_label(space.labels / "head.nii.gz")
        window.paint("oedema", stroke, LPS)
        assert window.submit() == []
        np.testing.assert_array_equal(load(space.labels / "head.nii.gz"), np.where(stroke, 2, labels))


def test_a_workspace_of_4d_files_starts_with_its_labels_and_weights(tmp_path, open_slicer):
    """The stored one was staged by release 0.3.0, and its configs name classes that have since moved."""
    space, earlier = Workspace(shutil.copytree(STORED / "workspace_4d", tmp_path / "space")), STORED / "format_1"
    (space.bundle / "models").mkdir()
    shutil.copy(earlier / "model.pt", space.bundle / "models")
    (result,) = custom_nets.segment(earlier / "cases", tmp_path / "out", weights=earlier)
    with our_server(earlier / "cases", tmp_path / "space") as client:
        assert client.info()["datastore"]["completed"] == 2
        window = open_slicer(tmp_path / "window", client.get_server_url())
        for case in ("synthetic", "drawn"):
            t1c = voxels_of(window.load(space.image(case)), AFFINE)
            np.testing.assert_array_equal(t1c, load(earlier / "cases/synthetic/synthetic_t1c.nii.gz"))
            assert client.infer(MODEL_NAME, case, dict(INFER))[1]["regions"] == result["regions"]
            stored = STORED / "workspace_4d/studies/labels/final" / f"{case}.nii.gz"
            assert Path(client.download_label(case, "final")).read_bytes() == stored.read_bytes()
    assert (space.bundle / "models/model.pt").read_bytes() == (earlier / "model.pt").read_bytes()


def test_the_bundle_unchanged_in_the_stock_app(cohort, tmp_path, open_slicer):
    space = workspace_for_quick_training(tmp_path, learning_rate=0)
    assert (
        space.stage([study for study in find_studies(cohort.cases) if study.case in ("labelled", "oblique")], None)
        == []
    )
    shutil.copy(Path(sys.prefix) / "monailabel/sample-apps/monaibundle/main.py", space.app)
    stacked = save(tmp_path / "stacked.nii.gz", np.stack([small_head(2)[name] for name in SEQUENCES], axis=-1), LPS)
    before = load_ensemble(space.bundle / "models")
    command = [sys.executable, "-m", "monailabel.main", "start_server", "--app", space.app, "--studies", space.studies]
    command += ["--host", "127.0.0.1", "--conf", "models", MODEL_NAME, "--conf", "zoo_source", "local"]
    with server([*command, "--conf", "sam2", "false"], tmp_path) as client:
        assert client.info()["models"][MODEL_NAME]["labels"] == TISSUES
        assert "show" not in client.info()["models"][MODEL_NAME]["config"]
        window = open_slicer(tmp_path / "window", client.get_server_url(), space.slicer_script)
        assert window.next_sample("first") == "oblique"
        assert window.foreground_name() == "oblique_FLAIR"
        for case, answer in (
            ("oblique", labels := segments_of(window, OBLIQUE)),
            ("lps", answer_of(client, "", str(stacked))),
        ):
            np.testing.assert_array_equal(answer, cohort.labels[case])
        window.remove_segment("necrotic core")
        assert window.submit() == []
        train_from(window, client)
    np.testing.assert_array_equal(load(space.studies / "renumbered/oblique.nii.gz"), labels * (labels != 1))
    after = load_ensemble(space.bundle / "models")
    torch.testing.assert_close(list(after.parameters()), list(before.parameters()), atol=0, rtol=0)
    assert len(after.training_record["runs"]) == len(before.training_record["runs"]) + 1


def test_train_in_several_processes(cohort, tmp_path, monkeypatch):
    """On the CPU. MONAI Label hands every process a device that is not there, and the overlay must undo that."""
    space = workspace_for_quick_training(tmp_path)
    space.stage([study for study in find_studies(cohort.cases) if study.labels], None)
    shutil.copy(STORED / "format_1/model.pt", space.bundle / "models")
    pair = {"image": str(space.image("labelled")), "label": str(space.labels / "labelled.nii.gz")}
    datastore = SimpleNamespace(datalist=lambda: [pair], get_labeled_images=lambda: ["labelled"])
    monkeypatch.setattr("monailabel.tasks.train.bundle.name_to_device", lambda _: "cuda:99")
    monkeypatch.setenv("PATH", os.defpath)
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    task = FineTune(space.bundle, {})
    request = {key: value[0] if isinstance(value, list) else value for key, value in task.config().items()}
    request |= {"model": MODEL_NAME, "max_epochs": 1, "val_split": 0, "force_multi_gpu": True, "gpus": "0,1"}
    task(request, datastore)
    assert json.loads((space.bundle / "configs/monailabel_train.json").read_text())["device"] == "cuda:99"
    (run,) = space.bundle.glob("runs/*/model.pt")
    assert (space.bundle / "models/model.pt").read_bytes() == run.read_bytes()
    with pytest.raises(SystemExit, match="training on several GPUs failed"):
        task(request | {"gpus": "all"}, datastore)
