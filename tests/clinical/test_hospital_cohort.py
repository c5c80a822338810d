"""A tree of 20 synthetic examinations, from the download to fine-tuned weights.

The heads are shrunk to save time. So a threshold stands in for brain extraction, and a brain may be that small.
"""

import re
import shutil
from datetime import date, timedelta

import numpy as np
import pydicom
import pytest
from scipy import ndimage

import custom_nets
from benchmarks.dicom_studies import PROTOCOL, merge_as_enhanced, slab, sliced, write_series
from custom_nets import InputError
from custom_nets.apps.cli import main
from custom_nets.core.overlap import dice
from custom_nets.networks import load_ensemble
from custom_nets.studies.reading.images import Grid, read_image, write_image
from custom_nets.trust.calibration.storing import FEWEST_CASES
from tests.support import AFFINE, TINY, load, read_csv, save, small_head, summary_of

SHAPE = (48, 56, 22)
SLICES = slab(AFFINE[:3, 3] + (30, 37, 29), SHAPE, (1.5, 1.5, 3))
FILE_NAMES = {"T1": "2_AXT1", "T1c": "7_AXT1POST", "T2": "3_t2_tse", "FLAIR": "4_fla"}


def scanned(name, seed):
    return sliced(small_head(seed)[name], AFFINE, SLICES, SHAPE)


def write_examination(tree, number):
    """Examinations 0 to 3 and 16 to 19 are of the same four patients, 90 days apart."""
    person, day = f"Secret{number % 16}", date(2020, 1, 1) + timedelta(90 * (number // 16))
    layout = ("archive", "enhanced", "zip", "files", "flat")[number % 16 % 5]
    identity = {"PatientName": f"{person}^A", "PatientID": person, "StudyDate": f"{day:%Y%m%d}"}
    folder = tree / (f"p{number % 16}" if layout == "files" else person) / str(day)
    for name in ("T1c", "T2", "FLAIR", "T1")[: 4 - number % 2]:
        if layout == "files":
            save(folder / f"{FILE_NAMES[name]}.nii.gz", scanned(name, number), SLICES)
            continue
        description = f"{PROTOCOL[name]['SeriesDescription']} {person}"
        tags = PROTOCOL[name] | identity | {"StudyInstanceUID": f"2.25.{number + 1}", "SeriesDescription": description}
        place = {"archive": folder / f"{tags['SeriesNumber']}.000000-{description}", "flat": tree / "DICOM"}
        paths = write_series(place.get(layout, folder), scanned(name, number), SLICES, tags)
        if (number, name) == (5, "T1c"):
            paths[9].unlink()
        elif layout == "enhanced":
            merge_as_enhanced(paths)
    if layout == "zip":
        archive = shutil.make_archive(folder, "zip", folder)
        shutil.rmtree(folder)
        if number == 7:
            with open(archive, "r+b") as file:
                file.truncate(9000)


@pytest.fixture(autouse=True)
def threshold_for_brain(monkeypatch):
    monkeypatch.setattr("custom_nets.clinical.preparation.transforms.extract_brain", lambda head: head > 0)
    monkeypatch.setattr("custom_nets.clinical.preparation.brain.PLAUSIBLE_ML", (50, 200))


def test_from_a_tree_to_a_correction_to_fine_tuned_weights(tiny_run, tmp_path, capsys, caplog):
    tree, out = tmp_path / "tree", tmp_path / "out"
    for number in range(20):
        write_examination(tree, number)
    caplog.set_level("INFO", "custom_nets")
    source = [str(tree), "--raw", "--sequences", "available"]
    command = ["segment", *source, "-o", str(out), "--prepared", "--weights", str(tiny_run)]

    assert main(["check", *source]) == 1
    assert re.findall(r": (found|refused)\n", capsys.readouterr().out).count("found") == 18
    assert main(command) == 1
    printed, rows = capsys.readouterr(), read_csv(out / "cohort.csv")
    errors = sorted(re.findall("error: .*", printed.err))
    assert len(errors) == 2 and "damaged or encrypted archive" in errors[0] and "unevenly spaced" in errors[1]
    done = [row for row in rows if row["status"] != "failed"]
    assert (len(rows), len(done), len({row["patient"] for row in done})) == (20, 18, 14)
    assert sorted((row["visit"], row["day"]) for row in done) == [("1", "0")] * 14 + [("2", "90")] * 4
    assert {(row["sequences"], row["slice_mm"]) for row in done} == {
        ("T1 T1c T2 FLAIR", "3.0"),
        ("T1c T2 FLAIR", "3.0"),
    }
    assert all(float(row["WT_volume_ml"]) > 0 for row in done)
    assert len(list(out.glob("*/*.dcm"))) == 14
    texts = [path.read_text() for path in out.rglob("*") if path.suffix in (".json", ".csv", ".html")]
    assert "Secret" not in " ".join([*printed, caplog.text, *texts, *map(str, out.rglob("*"))])

    case = next(out.glob("*/*.dcm")).stem
    (labels,), grid = read_image(path := out / case / f"{case}.nii.gz")
    write_image(path, corrected := np.where(labels == 2, 0, labels), grid)
    written_at = {path: path.stat().st_mtime_ns for path in out.glob("*/*.json")}
    assert main(command) == 1
    assert [path.stem for path, time in written_at.items() if path.stat().st_mtime_ns != time] == [case]
    result, seg = summary_of(out, case), pydicom.dcmread(out / case / f"{case}.dcm")
    assert result["regions"]["WT"]["volume_ml"] == pytest.approx(result["model"]["regions"]["TC"]["volume_ml"])
    assert 0 < seg.pixel_array.sum() == np.count_nonzero(corrected) < np.count_nonzero(labels)
    assert [row["case"] for row in read_csv(out / "cohort.csv") if row["corrected"] == "True"] == [case]
    assert (
        dice(load(out / case / f"{case}_flair.nii.gz") > 0, load(out / case / f"{case}_brain_mask.nii.gz") > 0) > 0.98
    )

    options = {"weights": tiny_run, "sequences": "available", "overlays": [TINY]}
    tuned = load_ensemble(custom_nets.train(out, tmp_path / "run", **options))
    assert len(tuned.training_record["patients"]) == len(load_ensemble(tiny_run).training_record["patients"]) + 1


def test_training_and_calibrating_on_a_list_of_raw_studies(tiny_run, tmp_path):
    write_examination(tmp_path / "tree", 0)
    truth = np.where(sliced(small_head(0)["seg"] > 0, AFFINE, SLICES, SHAPE) >= 0.5, 1, 0).astype(np.uint8)
    write_image(tmp_path / "drawn.nii.gz", truth, Grid.from_affine(SHAPE, SLICES))
    (tmp_path / "list.csv").write_text("case,dicom,labels,label_scheme\na,tree,drawn.nii.gz,whole_tumour\n")
    custom_nets.train(tmp_path / "list.csv", tmp_path / "run", raw=True, overlays=[TINY])
    (cached,) = tmp_path.glob("run/cache/*.npy")
    assert np.count_nonzero(np.load(cached)[-1]) == pytest.approx(truth.sum() * 1.5 * 1.5 * 3, rel=0.1)

    write_image(tmp_path / "drawn.nii.gz", truth * 3, Grid.from_affine(SHAPE, SLICES))
    rows = "".join(f"c{number},tree,drawn.nii.gz,p{number}\n" for number in range(FEWEST_CASES + 1))
    (tmp_path / "list.csv").write_text(f"case,dicom,labels,patient\n{rows}")
    options = {"sequences": "T1c", "label_scheme": "brats2023", "degraded_copies": 1, "calibration_share": 0.9}
    tuned = custom_nets.train(
        tmp_path / "list.csv", tmp_path / "tuned", weights=tiny_run, raw=True, overlays=[TINY], **options
    )
    assert [each["cases"] for each in load_ensemble(tuned).fitted["calibrations"]] == [FEWEST_CASES]


@pytest.mark.parametrize(
    ("shown", "described", "doubt"),
    [
        ("T1c", "T1 +C", None),
        ("T1", "T1 +C", "does not confirm that T1c"),
        ("T1c", "T1 pre", "T1 seems to have contrast"),
    ],
)
def test_a_description_that_the_image_belies_marks_the_study(segment, tmp_path, shown, described, doubt):
    write_series(tmp_path / "tree", scanned(shown, 0), SLICES, PROTOCOL["T1"] | {"SeriesDescription": described})
    (result,) = segment(tmp_path / "tree", raw=True, sequences="available", report=False)
    doubts = [reason for reason in result["review_reasons"] if "contrast agent" in reason]
    assert [doubt in reason for reason in doubts] == [True] * bool(doubt)


@pytest.mark.parametrize("shown", ["T1", "T1c"])
def test_the_only_t1_series_is_named_by_its_image_if_no_tag_tells(segment, tmp_path, shown):
    write_series(tmp_path / "tree", scanned(shown, 0), SLICES, PROTOCOL["T1"] | {"SeriesDescription": None})
    options = {"raw": True, "sequences": "available", "report": False, "case": "a"}
    (result,) = segment(tmp_path / "tree", **options)
    assert result["sequences"] == [shown]
    assert any("was taken as T1c" in reason for reason in result["review_reasons"]) == (shown == "T1c")
    (labels,), grid = read_image(path := tmp_path / "out/a/a.nii.gz")
    write_image(path, np.full_like(labels, 2), grid)
    assert segment(tmp_path / "tree", **options)[0]["corrected"]


def test_calibrating_on_studies_whose_images_rename_a_series(tiny_run, tmp_path):
    write_series(tmp_path / "tree", scanned("T1c", 0), SLICES, PROTOCOL["T1"])
    save(
        tmp_path / "drawn.nii.gz",
        (sliced(small_head(0)["seg"] > 0, AFFINE, SLICES, SHAPE) >= 0.5) * np.uint8(3),
        SLICES,
    )
    rows = "".join(f"c{number},tree,drawn.nii.gz,p{number}\n" for number in range(FEWEST_CASES))
    (tmp_path / "list.csv").write_text(f"case,dicom,labels,patient\n{rows}")
    options = {"sequences": "available", "label_scheme": "brats2023", "degraded_copies": 1}
    custom_nets.calibrate(tmp_path / "list.csv", tmp_path / "new.pt", weights=tiny_run, raw=True, **options)
    assert [each["cases"] for each in load_ensemble(tmp_path / "new.pt").fitted["calibrations"]] == [FEWEST_CASES]


def test_training_refuses_a_study_whose_images_rename_a_series(tmp_path):
    write_series(tmp_path / "tree", scanned("T1c", 0), SLICES, PROTOCOL["T1"])
    save(tmp_path / "drawn.nii.gz", np.ones(SHAPE, np.uint8), SLICES)
    (tmp_path / "list.csv").write_text("case,dicom,labels,label_scheme\na,tree,drawn.nii.gz,whole_tumour\n")
    with pytest.raises(InputError, match="column series"):
        custom_nets.train(tmp_path / "list.csv", tmp_path / "run", raw=True, sequences="available", overlays=[TINY])


def test_a_tumour_that_the_extraction_cuts_is_segmented_whole(segment, tmp_path, monkeypatch):
    head, tumour = small_head(0), small_head(0)["seg"] > 0
    scalp = ~ndimage.binary_dilation(head["T1c"] > 0, iterations=3)
    fat = np.random.default_rng(0).integers(600, 800, scalp.shape, np.int16)
    for name in ("T1c", "FLAIR"):
        save(tmp_path / f"cases/a_{name}.nii.gz", head[name] + scalp * fat)
    outer = tumour & (np.arange(len(tumour)) > np.quantile(np.nonzero(tumour)[0], 0.7))[:, None, None]
    # The cut reaches the surface, so it is no hole to be filled. The image that is searched has a margin of 8 voxels.
    cut = np.pad((head["T1c"] > 0) & ~np.logical_or.accumulate(outer), 8)
    monkeypatch.setattr("custom_nets.clinical.preparation.transforms.extract_brain", lambda _: cut)
    (result,) = segment(tmp_path / "cases", raw=True, sequences="available", prepared=True, report=False)
    brain, labels = (load(tmp_path / f"out/a/a{end}.nii.gz") > 0 for end in ("_brain_mask", ""))
    assert outer[tumour].mean() > 0.2 and brain[tumour].mean() > 0.97 and not brain[scalp].any()
    assert labels[outer].mean() > 0.8
    assert result["raw"]["brain"]["restored_ml"] == pytest.approx(outer.sum() / 1000, rel=0.3)


@pytest.mark.parametrize(("shown", "doubt"), [("T1c", "series 5 was not used as T1"), ("T1", "neither series 5 nor")])
def test_of_two_t1_series_that_look_alike_one_is_used_and_the_study_marked(segment, tmp_path, shown, doubt):
    for number in (5, 7):
        write_series(tmp_path / "tree", scanned(shown, 0), SLICES, PROTOCOL[shown] | {"SeriesNumber": number})
    (result,) = segment(tmp_path / "tree", raw=True, sequences="available", skip_checks=True)
    assert result["sequences"] == [shown]
    assert any(reason.startswith(doubt) for reason in result["review_reasons"])


def test_the_signs_of_contrast_settle_a_pair_whose_look_does_not(segment, tmp_path, monkeypatch):
    monkeypatch.setattr("custom_nets.clinical.preparation.t1_series.CONTRAST_MARGIN", np.inf)
    for name in ("T1", "T1c"):
        write_series(tmp_path / "tree", scanned(name, 0), SLICES, PROTOCOL[name] | {"ContrastBolusAgent": None})
    (result,) = segment(tmp_path / "tree", raw=True, sequences="T1,T1c", report=False)
    assert result["raw"]["sequences"]["T1c"]["source"].startswith("series 7")


def test_a_seg_that_fails_costs_no_other_file(segment, tmp_path, monkeypatch):
    write_examination(tmp_path / "tree", 1)
    monkeypatch.setattr("highdicom.seg.Segmentation", None)
    with pytest.raises(InputError, match="allow no DICOM SEG"):
        segment(tmp_path / "tree", raw=True, sequences="T1c", case="a")
    assert {"a.nii.gz", "a.html"} <= summary_of(tmp_path / "out", "a")["outputs"].keys()
    assert "no DICOM SEG" in read_csv(tmp_path / "out/cohort.csv")[0]["reasons"]
