import errno
import json
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from custom_nets import InputError
from custom_nets.apps.cli import main
from custom_nets.handlers import ReportHandler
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

FIRST_KEYS = """case regions lesions review review_reasons calibrated sequences samples label_scheme inputs weights
settings version outputs"""


def written_at(output):
    return {path.parent.name: path.stat().st_ino for path in output.glob("[!.]*/*.json")}


def test_a_bad_study_is_listed_and_leaves_nothing_while_the_others_go_on(segment, tmp_path):
    for case in "abc":
        write_study(tmp_path / "cases" / case)
    (tmp_path / "cases/b/b_t2.nii.gz").write_bytes(b"oops")
    with pytest.raises(InputError, match=r"^b: \S*b_t2.nii.gz is damaged[^\n]*$"):
        segment(tmp_path / "cases")
    assert sorted(os.listdir(tmp_path / "out")) == [".gliomaseg", "a", "c", "cohort.csv", "cohort.html"]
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
    assert len(redone()) == len(redone(**{"postprocessing#transforms#6#review_below": 0.1})) == 3


def test_neither_inputs_nor_edited_maps_are_overwritten(segment, study, tmp_path):
    before = {path: path.read_bytes() for path in study.iterdir()}
    with pytest.raises(InputError, match="not our output"):
        segment(study, study.parent)
    assert {path: path.read_bytes() for path in study.iterdir()} == before

    segment(study)
    corrected = np.ones_like(load(path := tmp_path / "out/head/head_unc_core.nii.gz"))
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


def test_the_table_lists_every_run_and_a_failure_until_it_is_put_right(segment, tmp_path):
    def statuses():
        return {row["case"]: row["status"] == "failed" for row in read_csv(tmp_path / "out/cohort.csv")}

    segment(write_study(tmp_path / "a"))
    # As the first release wrote it.
    earlier = {key: value for key, value in summary_of(tmp_path / "out", "a").items() if key in FIRST_KEYS.split()}
    for figures in earlier["regions"].values():
        del figures["review"]
    (tmp_path / "out/a/a.json").write_text(json.dumps(earlier))
    with pytest.raises(InputError):
        segment(write_study(tmp_path / "b", T2=None))
    segment(write_study(tmp_path / "c"))
    assert statuses() == {"a": False, "b": True, "c": False}
    assert "a/a.html" in (tmp_path / "out/cohort.html").read_text()
    segment(write_study(tmp_path / "b"))
    assert statuses() == {"a": False, "b": False, "c": False}


def test_edits_to_the_table_survive(segment, study, tmp_path):
    files = ",".join(f"{study}/head_{name}.nii.gz" for name in ("t1c", "flair"))
    (cases := tmp_path / "list.csv").write_text(f"case,T1c,FLAIR,change,status\nhead,{files},-3,alive")
    segment(cases, sequences="available")
    header, row = (table := tmp_path / "out/cohort.csv").read_text().splitlines()
    table.write_text(f"{header},checked by\n{row},redo the core\n")
    cases.write_text(cases.read_text().replace("-3", "-4"))
    segment(cases, sequences="available")
    (row,) = read_csv(table)
    cells = [row[name] for name in ("checked by", "change", "list_status", "sequences", "slice_mm")]
    assert cells == ["redo the core", "-4", "alive", "T1c FLAIR", "1.0"]
    assert row["source"] == f"{study}/head_t1c.nii.gz"
    assert not list(tmp_path.glob("out/cohort-*"))

    table.write_text(edited := table.read_text().replace(f",{row['status']},", ",approved,"))
    segment(cases, sequences="available")
    assert (read_csv(table), (tmp_path / "out/cohort-edited-1.csv").read_text()) == ([row], edited)


def test_a_second_run_waits_while_the_first_writes_the_study(segment, study, tmp_path, monkeypatch):
    write, second = ReportHandler.write, []

    def start_another(handler, data):
        if not second:
            second.append(thread.submit(segment, study, probabilities=True))
            with pytest.raises(TimeoutError):
                second[0].result(timeout=5)
            assert (handler.output.staging("head") / "head.nii.gz").exists()
        write(handler, data)

    monkeypatch.setattr(ReportHandler, "write", start_another)
    with ThreadPoolExecutor(1) as thread:
        segment(study)
    assert {*second[0].result()[0]["outputs"], "head.json"} == set(os.listdir(tmp_path / "out/head"))


@pytest.mark.parametrize(
    ("error", "lines", "message"),
    [(OSError(errno.ENOSPC, "No space left"), 1, "free some disk space"), (MemoryError(), 3, "not enough memory")],
)
def test_a_lack_of_room_is_no_traceback(cohort, tiny_run, tmp_path, monkeypatch, capsys, error, lines, message):
    def fail(_):
        raise error

    monkeypatch.setattr(os, "fsync", fail)
    assert main(["segment", str(cohort), "-o", str(tmp_path), "--weights", str(tiny_run)]) == 1
    assert capsys.readouterr().err.count(message) == lines
    assert not list(tmp_path.glob(".*.partial"))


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
    assert [path.name for path in output.glob(".*")] == [".gliomaseg"]


def test_two_processes_share_a_cohort(cohort, tiny_run, tmp_path):
    command = bundle_command("inference", ["inference"], dataset_dir=cohort, output_dir=tmp_path, weights=tiny_run)
    done = run_in_two_processes(command)
    assert done.returncode == 0, done.stderr
    assert len(read_csv(tmp_path / "cohort.csv")) == len(written_at(tmp_path)) == 3
    assert done.stdout.count("3 segmented") == 1
