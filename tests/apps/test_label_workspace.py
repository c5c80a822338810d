"""Staging for MONAI Label and reading what a viewer submits, which need no server. The studies are synthetic."""

import json
import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

from custom_nets import InputError
from custom_nets.apps.cli import main
from custom_nets.apps.monai_label.workspace import Workspace
from custom_nets.files import CONFIGS
from custom_nets.studies.finding.discovery import find_studies
from custom_nets.studies.finding.served import DATASTORE_INDEX, read_submission, served_labelled_study, served_study
from custom_nets.studies.reading.scan import read_scan
from tests.support import AFFINE, ROOT, load, save, small_head, write_study

STORED = ROOT / "tests" / "stored"


def segments(*names, first=1):
    return [{"name": name, "idx": idx} for idx, name in enumerate(names, first)]


def test_a_workspace_among_the_cases_is_neither_misread_nor_staged_again(study):
    write_study(study, T1=small_head()["T1"].astype(np.int32))
    save(study / "head_t2.nii.gz", small_head()["T2"][:, :, ::2].astype(np.uint32), AFFINE @ np.diag([1, 1, 2, 1]))
    (study.parent / "dataset.json").write_text('{"modality": {"0": "FLAIR", "1": "T1", "2": "T1c", "3": "T2"}}')
    for _ in range(2):
        space = Workspace(study.parent / "space")
        assert space.stage(find_studies(study.parent), "brats2023") == []
    assert list(space.staged) == ["head"]
    staged, original = read_scan(served_study(space.image("head"))), read_scan(find_studies(study)[0])
    np.testing.assert_equal(staged.images, original.images)


def test_new_expert_labels_are_staged_unless_an_annotator_has_worked_on_the_old(study, tmp_path):
    space = Workspace(tmp_path / "space")

    def restaged(seed):
        return space.stage(find_studies(write_study(study, seg=small_head(seed)["seg"])), "brats2023")

    assert restaged(0) == restaged(1) == []
    np.testing.assert_array_equal(load(path := space.labels / "head.nii.gz"), small_head(1)["seg"])
    save(path, small_head(2)["seg"])
    info = {"name": path.name, "label_info": segments("oedema", "enhancing tumour", "necrotic core")}
    index = {"objects": {"head": {"labels": {"final": {"info": info}}}}}
    (space.studies / DATASTORE_INDEX).write_text(json.dumps(index))
    assert "has changed" in restaged(3)[0]
    np.testing.assert_array_equal(load(path), small_head(2)["seg"])

    path.unlink()
    assert restaged(3) == []
    space.export(tmp_path / "exported")
    np.testing.assert_array_equal(load(tmp_path / "exported/head_seg.nii.gz"), small_head(3)["seg"])


def test_a_mask_of_the_whole_tumour_is_never_taken_for_a_label(tmp_path, capsys):
    write_study(tmp_path / "head", seg=(small_head()["seg"] > 0).astype(np.uint8))
    flags = ["--label_scheme", "whole_tumour", "--stage_only"]
    assert main(["label", str(tmp_path / "head"), "-o", str(tmp_path / "space"), *flags]) == 0
    assert "labels_in_outline" in capsys.readouterr().out
    space = Workspace(tmp_path / "space")
    assert space.outlined() == ["head"]
    with pytest.raises(InputError, match="there are no labels"):
        space.export(tmp_path / "exported")


def test_a_sheared_study_is_shown_on_a_grid_that_viewers_agree_on(tmp_path):
    (sheared := AFFINE.copy())[1, 2] = 0.2
    (space := Workspace(tmp_path / "space")).stage(
        find_studies(write_study(tmp_path / "head", 0, sheared, seg=None)), None
    )
    shown = nib.load(space.image("head"))
    np.testing.assert_allclose(shown.get_sform(), shown.get_qform(), atol=1e-4)

    def centre_mm(image):
        return nib.affines.apply_affine(image.affine, np.argwhere(image.get_fdata() > 0).mean(axis=0))

    np.testing.assert_allclose(centre_mm(shown), centre_mm(nib.load(tmp_path / "head/head_t1c.nii.gz")), atol=0.3)


@pytest.mark.parametrize("restaged", [False, True])
def test_a_workspace_of_4d_files_keeps_its_labels(restaged, tmp_path):
    """In the stored one, "drawn" was submitted without the segment of the necrotic core, and its originals are gone."""
    space, cases = Workspace(shutil.copytree(STORED / "workspace_4d", tmp_path / "space")), STORED / "format_1/cases"
    if restaged:
        assert space.stage(find_studies(cases), None) == []
        assert load(space.image("drawn")).ndim == load(space.image("synthetic")).ndim == 3
    expert = np.array([0, 1, 2, 0, 3])[load(cases / "synthetic/synthetic_seg.nii.gz")]
    exported = {study.case: study for study in find_studies(space.export(tmp_path / "exported"))}
    for case, labels in (("synthetic", expert), ("drawn", expert * (expert != 1))):
        for_training = served_labelled_study({"image": space.image(case), "label": space.labels / f"{case}.nii.gz"})
        for study in (exported[case], for_training):
            np.testing.assert_array_equal(load(study.label_file), labels)
            np.testing.assert_equal(read_scan(study).images, read_scan(find_studies(cases)[0]).images)


def test_another_releases_configs_are_moved_aside_once(tmp_path):
    space = Workspace(shutil.copytree(STORED / "workspace_4d", tmp_path / "space"))
    config = space.bundle / "configs/inference.json"
    stored, earlier = config.read_bytes(), space.install_app()
    assert (earlier / config.name).read_bytes() == stored != config.read_bytes() == (CONFIGS / config.name).read_bytes()
    config.write_text("edited")
    assert (space.install_app(), config.read_text()) == (None, "edited")


def test_an_upgrade_replaces_shipped_weights_and_never_the_users_own(tmp_path, monkeypatch):
    space = Workspace(tmp_path / "space")
    shipped, served = tmp_path / "release/models/model.pt", space.bundle / "models/model.pt"
    shipped.parent.mkdir(parents=True)
    monkeypatch.setattr("custom_nets.apps.monai_label.workspace.BUNDLE_ROOT", tmp_path / "release")

    def started_with(weights):
        shipped.write_text(weights)
        return space.install_weights(), served.read_text()

    assert started_with("first") == (None, "first")
    news, weights = started_with("second")
    assert (weights, Path(news.partition("kept as ")[2]).read_text()) == ("second", "first")
    served.write_text("fine-tuned")
    assert started_with("second") == (None, "fine-tuned")
    news, weights = started_with("third")
    assert (weights, "your own weights" in news) == ("fine-tuned", True)


@pytest.mark.parametrize(
    ("values", "label_info", "expected"),
    [
        ([1, 2], segments("oedema", "enhancing tumour"), [2, 3]),
        ([1, 3], segments("Enhancing tumour", "unused", "oedema"), [3, 2]),
        # Slicer left out a segment named "background" that stood first.
        ([1, 2], segments("oedema", "enhancing tumour", first=2), [2, 3]),
        ([5, 6], segments("oedema", "necrotic core", first=5), [2, 1]),
        ([1, 3], [], [1, 3]),
        ([2, 2], segments("oedema", "enhancing tumour", first=2), "do not settle"),
        ([1, 3], segments("oedema"), "do not settle"),
        ([1, 2], segments("oedema", "uncertain_scribbles"), "'uncertain_scribbles' is no tissue"),
        ([1, 2], ["oedema"], "not a list of segments"),
        ([1, 4], [], r"has labels \[4\]"),
    ],
)
def test_submitted_labels_go_by_their_names(values, label_info, expected, tmp_path):
    (labels := np.zeros((4, 5, 6), np.uint8))[1, 2, 3:5] = values
    file = save(tmp_path / "label.nii.gz", labels)
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            read_submission(file, label_info, file)
    else:
        assert read_submission(file, label_info, file)[0][1, 2, 3:5].tolist() == expected


@pytest.mark.parametrize("misplaced", [np.diag([-1, -1, 1, 1]) @ AFFINE, AFFINE @ np.diag([1, 1, 0.9, 1])])
def test_segments_that_were_drawn_on_a_misplaced_image_are_refused(misplaced, study, tmp_path):
    file = save(tmp_path / "label.nii.gz", small_head()["seg"], misplaced)
    with pytest.raises(InputError, match="do not lie on the voxels"):
        read_submission(file, segments("necrotic core", "oedema", "enhancing tumour"), study / "head_t1c.nii.gz")


def test_an_uploaded_study_is_exported_and_never_overwritten(study, tmp_path):
    space, volumes = (
        Workspace(tmp_path / "space"),
        np.stack([small_head(1)[name] for name in ("T1", "T1c", "T2", "FLAIR")], -1),
    )
    save(space.image("head"), volumes), save(space.labels / "head.nii.gz", small_head(1)["seg"])
    assert "other images are staged" in space.stage(find_studies(study), "brats2023")[0]
    np.testing.assert_array_equal(load(space.image("head")), small_head(1)["T1c"])
    space.export(tmp_path / "exported")
    np.testing.assert_array_equal(load(tmp_path / "exported/head_seg.nii.gz"), small_head(1)["seg"])
