"""Whole raw studies: a real head, and real brains in thick, moved slices."""

import re
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pydicom
import pytest
from nibabel.affines import apply_affine, from_matvec

from benchmarks import raw_studies
from benchmarks.dicom_studies import PROTOCOL, random_motion, slab, sliced, write_series
from benchmarks.heads import HEAD, HEAD_BRAIN
from custom_nets import InputError
from custom_nets.clinical.preparation.brain import extract_brain, lesion_beyond, shape_findings
from custom_nets.clinical.preparation.contrast import contrast_reasons
from custom_nets.core.overlap import dice
from custom_nets.studies.finding.discovery import find_studies
from custom_nets.studies.reading.images import Grid, read_image, write_image
from custom_nets.studies.reading.scan import read_scan
from tests.support import BRATS, ORIGINALS, bundle_command, load, needs_real_data, run, summary_of

needs_a_head = pytest.mark.skipif(not HEAD.exists(), reason="mricron-data is not installed")
SHAPE, SPACING = (96, 112, 23), (1.8, 1.8, 6.5)


class Scanned:
    """A real study, each sequence but T1c moved, in thick oblique slices."""

    def __init__(self, case):
        (study,) = find_studies(ORIGINALS / case)
        (labels,), grid = read_image(study.label_file)
        images = {name: read_image(source.path)[0][0] for name, source in study.images.items()}
        self.points = apply_affine(grid.affine, np.argwhere(images["T1c"])[::1000])
        centre, random = self.points.mean(0), np.random.default_rng(0)
        self.affine = slab(centre, SHAPE, SPACING, tilt=8)
        self.motions = {name: random_motion(random, centre, 10, 10) for name in images} | {"T1c": np.eye(4)}

        def cut(volume, name):
            return sliced(volume, self.motions[name] @ grid.affine, self.affine, SHAPE)

        self.voxels = {name: cut(image, name) for name, image in images.items()}
        self.tumour = {name: cut(labels > 0, name) >= 0.5 for name in ("T1c", "FLAIR")}

    def write(self, folder, **tags):
        for name, voxels in self.voxels.items():
            write_series(folder, voxels, self.affine, PROTOCOL[name] | tags.get(name, {}))
        return folder

    def brain_mask(self, path, shift_mm=0):
        grid = Grid.from_affine(SHAPE, from_matvec(np.eye(3), [shift_mm, 0, 0]) @ self.affine)
        write_image(path, (self.voxels["T1c"] > self.voxels["T1c"].mean()).astype(np.uint8), grid)
        return path


@pytest.fixture(scope="module")
def scanned():
    return Scanned(BRATS[0])


@needs_real_data
def test_from_a_zip_to_a_seg_without_the_patients_name(scanned, tmp_path):
    """Nothing in the tags tells the contrast, and the series' order misleads."""
    named = tmp_path / "Phantomname_19010203"
    scanned.write(
        named, T1={"SeriesNumber": 9}, T1c={"ContrastBolusAgent": None}, T2={"SeriesDescription": "t2 Phantomname"}
    )
    archive, out = shutil.make_archive(named, "zip", named), tmp_path / "out"
    done = run(
        [Path(sys.executable).with_name("gliomaseg"), "segment", archive, "--raw", "--also_on", "FLAIR", "-o", out]
    )
    assert done.returncode == 0, done.stderr
    assert "the images show contrast in series 7" in done.stdout
    (case,) = (path.name for path in out.glob("[!.]*/"))
    for name, each in summary_of(out, case)["raw"]["sequences"].items():
        errors = apply_affine(each["motion_ras_mm"] @ scanned.motions[name], scanned.points) - scanned.points
        assert np.linalg.norm(errors, axis=1).mean() < 1.5
    for name, stem in (("T1c", case), ("FLAIR", f"{case}_on_FLAIR")):
        (labels,), grid = read_image(out / case / f"{stem}.nii.gz")
        np.testing.assert_allclose(grid.affine, scanned.affine, atol=2e-3)
        assert dice(labels > 0, scanned.tumour[name]) > 0.8
        assert load(out / case / f"{stem}_unc_whole.nii.gz").shape == SHAPE
        assert pydicom.dcmread(out / case / f"{stem}.dcm").pixel_array.sum() == np.count_nonzero(labels)
    assert (out / case / f"{case}.html").read_text().count('class="strip"') == 4
    texts = [
        re.sub(r'data:image[^"]*', "", path.read_text())
        for path in out.rglob("*")
        if path.suffix in (".json", ".html", ".csv")
    ]
    assert not re.search(
        "phantomname|19010203", " ".join([done.stdout, done.stderr, *texts, *map(str, out.rglob("*"))]), re.I
    )


@needs_real_data
def test_image_files_and_ones_own_mask_through_the_overlay(scanned, segment, tiny_run, tmp_path):
    for name in ("T1c", "FLAIR"):
        write_image(
            tmp_path / "cases" / f"a_{name}.nii.gz", scanned.voxels[name], Grid.from_affine(SHAPE, scanned.affine)
        )
    options = {
        "brain_mask": scanned.brain_mask(tmp_path / "mask.nii.gz"),
        "sequences": "T1c,FLAIR",
        "weights": tiny_run,
    }
    done = run(
        bundle_command(
            "inference", ["inference", "raw"], dataset_dir=tmp_path / "cases", output_dir=tmp_path / "out", **options
        )
    )
    assert done.returncode == 0, done.stderr
    first = summary_of(tmp_path / "out", "a")
    assert first["raw"]["brain"]["source"] == "given"
    assert 5 < first["raw"]["sequences"]["FLAIR"]["shift_mm"] < 11
    assert segment(tmp_path / "cases", raw=True, **options) == [first]
    scanned.brain_mask(options["brain_mask"], shift_mm=60)
    with pytest.raises(InputError, match="does not lie on the head"):
        segment(tmp_path / "cases", raw=True, **options)


@needs_real_data
def test_another_persons_sequence_is_an_error_and_no_result(scanned, segment, tmp_path):
    write_series(tmp_path / "dicom", scanned.voxels["T1c"], scanned.affine, PROTOCOL["T1c"])
    write_series(tmp_path / "dicom", Scanned(BRATS[1]).voxels["FLAIR"], scanned.affine, PROTOCOL["FLAIR"])
    with pytest.raises(InputError, match="FLAIR could not be registered to T1c"):
        segment(
            tmp_path / "dicom", raw=True, sequences="T1c,FLAIR", brain_mask=scanned.brain_mask(tmp_path / "m.nii.gz")
        )
    assert not list(tmp_path.glob("out/[!.]*/*"))


@needs_real_data
@pytest.mark.parametrize(("padded", "whole"), [("FLAIR", "T1c"), ("T1c", "FLAIR")])
def test_padding_in_place_of_slices_counts_as_missing(scanned, segment, tmp_path, padded, whole):
    """As in a series that was resampled to another's grid."""
    for name, slices in ((padded, 15), (whole, SHAPE[2])):
        voxels = scanned.voxels[name] * (np.arange(SHAPE[2]) < slices)
        write_series(tmp_path / "dicom", voxels, scanned.affine, PROTOCOL[name])
    (result,) = segment(tmp_path / "dicom", raw=True, sequences="T1c,FLAIR", report=False)
    assert any(reason.startswith(f"{padded} covers only") for reason in result["review_reasons"])
    sequences = result["raw"]["sequences"]
    assert 0.6 < sequences[padded]["coverage"] < 0.93 < sequences[whole]["coverage"]


@needs_a_head
def test_a_head_that_padding_cuts_is_marked(segment, tmp_path):
    (head,), grid = read_image(HEAD)
    write_image(tmp_path / "cases/a_t1.nii.gz", head * (np.arange(head.shape[2]) < 125), grid)
    (result,) = segment(tmp_path / "cases", raw=True, sequences="T1", report=False)
    assert any("cuts through the brain" in reason for reason in result["review_reasons"])


@needs_real_data
@needs_a_head
def test_a_study_with_a_skull_scores_like_a_co_registered_one(tmp_path):
    raw_studies.build(*find_studies(ORIGINALS / "BraTS-SSA-00002-000"), tmp_path, skull=True, seed=0)
    scores = raw_studies.scores(tmp_path)
    assert summary_of(tmp_path / "out", "raw")["raw"]["brain"]["source"] == "extracted"
    assert np.median(scores.errors) < 1
    assert np.mean(scores.raw) > np.mean(scores.co_registered) - 0.05 > 0.5


@needs_a_head
def test_a_real_heads_brain_with_synthetic_tumours_at_its_surface():
    head, brain = load(HEAD).astype(np.float32), load(HEAD_BRAIN) > 0
    axes, usual = np.indices(head.shape, sparse=True), np.median(head[brain])
    tumours = [
        brain & (sum((axis - at) ** 2 for axis, at in zip(axes, (x, 90, 95), strict=True)) < 22**2) for x in (32, 148)
    ]
    head[tumours[0]], head[tumours[1]] = 2 * usual, 0.3 * usual
    found = extract_brain(head)
    assert dice(found, brain) >= 0.93
    assert min(found[tumour].mean() for tumour in tumours) > 0.99
    assert not list(shape_findings(found, np.ones_like(found)))
    everything = np.ones_like(found)
    for wrong in (head > 20, found & (axes[2] > 100), found & (abs(axes[0] - 90) > 18)):
        assert any(finding.sure for finding in shape_findings(wrong, everything))


def test_a_lesion_that_the_mask_cuts_is_restored_without_the_scalp():
    x, y, z = np.ogrid[-60:60, -60:60, -60:60]
    radius = np.sqrt(x**2 + y**2 + z**2)
    brain, scalp = radius < 45, (radius > 50) & (radius < 58)
    tumour = brain & ((x - 38) ** 2 + y**2 + z**2 < 20**2)
    flair = brain * np.random.default_rng(0).normal(100, 8, brain.shape) + 80 * tumour + 200 * scalp
    cut = brain & ~(tumour & (x > 36))
    restored = lesion_beyond(cut, flair)
    assert cut[tumour].mean() < 0.8 and (cut | restored)[tumour].mean() > 0.99
    assert not (restored & ~brain).any()
    assert not lesion_beyond(brain, flair).any()


@needs_real_data
def test_contrast_is_confirmed_on_the_image():
    scan = read_scan(*find_studies(ORIGINALS / BRATS[2]))
    plain, enhanced = scan.images["T1"], scan.images["T1c"]
    trials = (
        scan.images,
        {"T1c": enhanced},
        {"T1": plain},
        {"T1c": plain},
        {"T1": enhanced},
        dict.fromkeys(("T1", "T1c"), enhanced),
    )
    assert [any(contrast_reasons(replace(scan, images=images))) for images in trials] == [False] * 3 + [True] * 3


def test_noise_is_no_head(four_series, segment, tmp_path):
    with pytest.raises(InputError, match=r"no brain was found|brain mask measures"):
        segment(four_series, raw=True)
    assert not list(tmp_path.glob("out/[!.]*/*"))


def test_dicom_without_the_flag_names_it(four_series, segment):
    with pytest.raises(InputError, match="for DICOM add --raw"):
        segment(four_series)


def test_the_extra_is_imported_only_for_raw_studies_and_then_changes_no_setting():
    code = """if True:
        import logging, sys, warnings
        import custom_nets.apps.cli, custom_nets.handlers, custom_nets.training, custom_nets.trust
        assert not {"highdicom", "deepbet"} & sys.modules.keys()
        import custom_nets.clinical
        assert logging.getLogger("pydicom").propagate and logging.getLogger("highdicom").propagate
        assert "dicom" not in str(warnings.filters)
    """
    done = run([sys.executable, "-c", code])
    assert done.returncode == 0, done.stderr
