"""Staging for MONAI Label, which needs no server."""

import numpy as np

from custom_nets.apps.monai_label.workspace import Workspace
from custom_nets.studies.finding.discovery import find_studies
from custom_nets.studies.finding.served import served_study
from custom_nets.studies.reading.scan import read_scan
from tests.support import load, save, small_head, write_study


def test_a_workspace_among_the_cases_is_neither_misread_nor_staged_again(study):
    write_study(study, T1=small_head()["T1"].astype(np.int32), T2=small_head()["T2"].astype(np.uint32))
    (study.parent / "dataset.json").write_text('{"modality": {"0": "FLAIR", "1": "T1", "2": "T1c", "3": "T2"}}')
    for _ in range(2):
        space = Workspace(study.parent / "space")
        assert space.stage(find_studies(study.parent), "brats2023") == []
    assert list(space.staged) == ["head"]
    staged, original = read_scan(served_study(space.studies / "head.nii.gz")), read_scan(find_studies(study)[0])
    np.testing.assert_equal(staged.images, original.images)


def test_new_expert_labels_are_staged_unless_an_annotator_has_worked_on_the_old(study, tmp_path):
    space = Workspace(tmp_path / "space")

    def restaged(seed):
        return space.stage(find_studies(write_study(study, seg=small_head(seed)["seg"])), "brats2023")

    assert restaged(0) == restaged(1) == []
    np.testing.assert_array_equal(load(path := space.labels / "head.nii.gz"), small_head(1)["seg"])
    save(path, small_head(2)["seg"])
    assert "has changed" in restaged(3)[0]
    np.testing.assert_array_equal(load(path), small_head(2)["seg"])
