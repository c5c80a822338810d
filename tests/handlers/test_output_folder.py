import os
import subprocess
import time

import numpy as np
import pytest

from custom_nets import InputError
from tests.support import (
    bundle_command,
    load,
    read_csv,
    run_in_two_processes,
    save,
    summary_of,
    write_cohort,
    write_study,
)


def written_at(output):
    return {path.parent.name: path.stat().st_ino for path in output.glob("[!.]*/*.json")}


def test_a_bad_study_is_listed_and_leaves_nothing_while_the_others_go_on(segment, tmp_path):
    for case in "abc":
        write_study(tmp_path / "cases" / case)
    (tmp_path / "cases/b/b_t2.nii.gz").write_bytes(b"oops")
    with pytest.raises(InputError, match=r"^b: \S*b_t2.nii.gz is damaged[^\n]*$"):
        segment(tmp_path / "cases")
    assert sorted(os.listdir(tmp_path / "out")) == ["a", "c", "cohort.csv", "cohort.html"]
    assert [row["case"] for row in read_csv(tmp_path / "out/cohort.csv") if row["status"] == "failed"] == ["b"]


def test_a_rerun_redoes_only_what_changed(segment, tiny_run, tmp_path):
    cases, output = tmp_path / "cases", tmp_path / "cases" / "out"

    def redone(**options):
        before = {path: path.stat().st_mtime_ns for path in output.glob("*/*.json")}
        assert len(segment(cases, output, **options)) == 3
        return sorted(path.stem for path in output.glob("*/*.json") if path.stat().st_mtime_ns != before.get(path))

    for case in ("a", "b", "c_t1"):
        write_study(cases / case)
    assert redone() == ["a", "b", "c_t1"]
    assert redone() == []
    write_study(cases / "a", seed=1)
    (output / "b" / "b_unc_core.nii.gz").write_bytes(b"damaged")
    (output / "b" / "notes.txt").write_text("mine")
    assert redone() == ["a", "b"]
    assert (output / "b" / "notes.txt").read_text() == "mine"
    assert len(redone(min_enhancing_mm3=9)) == 3
    assert len(redone(min_enhancing_mm3=9, weights=[tiny_run, tiny_run])) == 3
    assert len(redone()) == len(redone(**{"postprocessing#transforms#4#min_mm3": 1e9})) == 3


def test_neither_inputs_nor_corrected_labels_are_overwritten(segment, study, tmp_path):
    before = {path: path.read_bytes() for path in study.iterdir()}
    with pytest.raises(InputError, match="not our output"):
        segment(study, study.parent)
    assert {path: path.read_bytes() for path in study.iterdir()} == before

    segment(study)
    corrected = np.ones_like(load(path := tmp_path / "out/head/head.nii.gz"))
    save(path, corrected)
    with pytest.raises(InputError, match="has been edited"):
        segment(study, tta="flips")
    assert load(path).all()


def test_another_study_of_the_same_name_replaces_no_result(segment, study, tmp_path):
    segment(study)
    with pytest.raises(InputError, match="holds the result of"):
        segment(write_study(tmp_path / "elsewhere" / "head", seed=1))
    assert summary_of(tmp_path / "out", "head")["inputs"]["T1"]["file"] == str(study / "head_t1.nii.gz")
    assert [row["status"] for row in read_csv(tmp_path / "out/cohort.csv")] == ["failed"]


def test_a_users_own_cohort_table_is_not_replaced(segment, study, tmp_path):
    (table := tmp_path / "cohort.csv").write_text("case,age")
    with pytest.raises(InputError, match="not our output"):
        segment(study, tmp_path)
    assert table.read_text() == "case,age"


def test_a_killed_run_leaves_whole_studies_and_the_same_command_finishes(segment, tiny_run, tmp_path):
    cases, output = write_cohort(tmp_path / "cases", range(6)), tmp_path / "out"
    process = subprocess.Popen(
        bundle_command("inference", ["inference"], dataset_dir=cases, output_dir=output, weights=tiny_run)
    )
    while process.poll() is None and not (written_at(output) and list(output.glob(".*.partial"))):
        time.sleep(0.001)
    process.kill(), process.wait()
    finished = written_at(output)
    assert 0 < len(finished) < 6
    for folder in output.glob("[!.]*"):
        assert {*summary_of(output, folder.name)["outputs"], f"{folder.name}.json"} == set(os.listdir(folder))
    assert len(segment(cases)) == 6
    assert finished.items() <= written_at(output).items()
    assert not list(output.glob(".*"))


def test_two_processes_share_a_cohort(cohort, tiny_run, tmp_path):
    command = bundle_command("inference", ["inference"], dataset_dir=cohort, output_dir=tmp_path, weights=tiny_run)
    done = run_in_two_processes(command)
    assert done.returncode == 0, done.stderr
    assert len(read_csv(tmp_path / "cohort.csv")) == len(written_at(tmp_path)) == 3
    assert done.stdout.count("3 segmented") == 1
