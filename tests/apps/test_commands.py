"""The console command and the bundle's command line, as a user runs them."""

import os
import resource
import sys
from pathlib import Path

import pytest

from custom_nets.apps.cli import main
from custom_nets.networks import load_ensemble
from tests.support import TINY, bundle_command, read_csv, run, write_study

GLIOMASEG = Path(sys.executable).with_name("gliomaseg")


def errors(done):
    """What is left of standard error without MONAI's own warning about configs, and the progress bar."""
    lines = (line.strip() for line in done.stderr.splitlines())
    return [line for line in lines if line and not any(w in line for w in ("UserWarning", "workflow =", "Segmenting"))]


def test_the_three_bundle_commands_from_another_directory(cohort, tmp_path):
    for command in (
        bundle_command("training", ["train", TINY], dataset_dir=cohort, output_dir="run"),
        bundle_command(
            "inference", ["inference"], dataset_dir=cohort, output_dir="out", weights="run", probabilities="false"
        ),
        bundle_command("evaluation", ["evaluate"], dataset_dir=cohort, prediction_dir="out", output_dir="scores"),
    ):
        done = run(command, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
    assert len(read_csv(tmp_path / "scores/scores.csv")) == 9
    assert not list(tmp_path.glob("out/*/*prob*"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dataset_dir": ".", "output_dir": "out"}, "no studies in"),
        ({"dataset_dir": ".", "outputdir": "out"}, "no option --outputdir"),
        ({"dataset_dir": "2021_01", "output_dir": "out"}, "arrived as 202101"),
    ],
)
def test_the_bundle_command_reports_bad_input_in_one_line(tmp_path, options, message):
    done = run(bundle_command("inference", ["inference"], **options), cwd=tmp_path)
    (line,) = errors(done)
    assert (done.returncode, message in line, os.listdir(tmp_path)) == (1, True, [])


def test_the_console_keeps_names_as_text_and_ends_with_a_table(tiny_run, tmp_path):
    write_study(tmp_path / "2021_01")
    done = run([GLIOMASEG, "segment", "2021_01", "-o", "$1.10#2", "--weights", tiny_run], cwd=tmp_path)
    assert (done.returncode, errors(done)) == (0, [])
    assert (tmp_path / "$1.10#2/2021_01/2021_01.nii.gz").is_file()
    assert done.stdout.splitlines()[1].startswith("2021_01")


@pytest.mark.parametrize(("arguments", "status"), [(["--help"], 0), (["segment", "x", "-o", "y", "--wieghts", "z"], 2)])
def test_help_and_unknown_flags_load_nothing_heavy(arguments, status):
    done = run([sys.executable, "-X", "importtime", GLIOMASEG, *arguments])
    assert done.returncode == status
    assert "numpy" not in done.stderr


def test_segmenting_loads_no_library_that_it_does_not_need(study, tiny_run, tmp_path):
    done = run([sys.executable, "-X", "importtime", GLIOMASEG, "segment", study, "-o", tmp_path, "--weights", tiny_run])
    assert done.returncode == 0
    assert [name for name in ("monai", "pandas.core", "scipy.stats", "sympy") if f" {name}" in done.stderr] == ["monai"]


def test_check_names_what_it_found_without_loading_torch(study):
    write_study(study.with_name("broken"), T2=None)
    done = run([sys.executable, "-X", "importtime", GLIOMASEG, "check", study.parent])
    assert (done.returncode, "torch" in done.stderr) == (1, False)
    assert "error: broken: no T2 file" in done.stderr
    assert "head: review: the brain measures only" in done.stdout


def test_check_goes_on_past_a_study_that_does_not_fit_in_memory(cohort, monkeypatch, capsys):
    monkeypatch.setattr("custom_nets.studies.reading.scan.read_scan", lambda _: bytearray(1 << 62))
    assert main(["check", str(cohort)]) == 1
    assert capsys.readouterr().err.count("not enough memory") == 3


def test_training_without_room_to_write_ends_in_one_line(cohort, tmp_path, capsys):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        status = main(["train", str(cohort), "-o", str(tmp_path), "--config", TINY])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (status, capsys.readouterr().err.count("free some disk space")) == (1, 1)


def test_a_name_that_the_console_cannot_show_is_escaped(tmp_path):
    done = run([GLIOMASEG, "check", write_study(tmp_path / "zoë")], env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert (done.returncode, done.stdout[:6]) == (0, r"zo\xeb")


def test_training_members_apart_then_assembling_them(cohort, tiny_run, tmp_path, capsys):
    train = ["train", str(cohort), "-o", str(tmp_path), "--config", TINY, "--members", "2.5d", "--set", "folds=0"]
    assemble = ["assemble", str(tiny_run), str(tmp_path), "-o", str(tmp_path / "all.pt")]
    assert [main(train), main(assemble), main(assemble)] == [0, 0, 1]
    assert "exists already" in capsys.readouterr().err
    views = [member.network.arguments["views"] for member in load_ensemble(tmp_path / "all.pt").members]
    assert list(map(bool, views)) == [False, True, True]
