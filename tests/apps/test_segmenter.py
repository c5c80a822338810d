"""Segmenting images in memory, against the command's files. The studies are synthetic."""

import base64
import io
import re
import shutil
import sys

import nibabel as nib
import numpy as np
import pytest
import SimpleITK
from nibabel.affines import from_matvec
from nibabel.eulerangles import euler2mat
from PIL import Image

from custom_nets import InputError, Segmenter
from custom_nets.apps.cli import main
from custom_nets.core.labels import REGION_SUFFIXES
from tests.support import AFFINE, load, run, small_head, summary_of, write_study

OBLIQUE = from_matvec(euler2mat(0.2, -0.1, 0.3) @ np.diag([-0.9, 1, 1.2]), [40, -20, 7])
KEYWORDS = ("t1", "t1c", "t2", "flair")


def head_in_memory(**replaced):
    volumes = {name.lower(): voxels.copy() for name, voxels in small_head().items() if name != "seg"}
    return {name: nib.Nifti1Image(voxels, AFFINE) for name, voxels in volumes.items()} | replaced


@pytest.fixture(scope="module")
def segmenter():
    return Segmenter()


def test_every_kind_of_image_gives_the_commands_result_and_no_file(tmp_path, monkeypatch):
    study, out = write_study(tmp_path / "head", affine=OBLIQUE), tmp_path / "out"
    assert main(["segment", str(study), "-o", str(out), "--probabilities"]) == 0
    written, files = summary_of(out, "head"), sorted(tmp_path.rglob("*"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    segmenter = Segmenter(probabilities=True)
    for read in (SimpleITK.ReadImage, nib.load, str):
        result = segmenter(**{name: read(study / f"head_{name}.nii.gz") for name in KEYWORDS}, case="head")
        np.testing.assert_array_equal(result.labels.dataobj, load(out / "head/head.nii.gz"))
        np.testing.assert_allclose(result.labels.affine, OBLIQUE, atol=1e-4)
        assert result.summary["status"] == written["status"]
    assert np.any(result.labels.dataobj)
    assert result.summary | {"outputs": written["outputs"]} == written
    maps = {region: load(out / f"head/head_unc_{suffix}.nii.gz") for region, suffix in REGION_SUFFIXES.items()}
    np.testing.assert_equal({region: image.dataobj for region, image in result.region_uncertainty.items()}, maps)
    np.testing.assert_array_equal(result.uncertainty.dataobj, np.max(list(maps.values()), axis=0))
    np.testing.assert_array_equal(result.probabilities["TC"].dataobj, load(out / "head/head_prob_core.nii.gz"))
    assert sorted(tmp_path.rglob("*")) == files


def test_the_weights_load_once_and_the_callers_images_stay_as_they_are(tiny_run, tmp_path):
    segmenter = Segmenter(weights=shutil.copy(tiny_run / "model.pt", tmp_path), sequences="available")
    (tmp_path / "model.pt").unlink()
    images = head_in_memory(t1c=None)
    for image in filter(None, images.values()):
        image.affine[0, 3] = 100  # Its header does not know.
    result = segmenter(**images)
    assert (result.labels.affine[0, 3], images["t1"].header.get_best_affine()[0, 3]) == (100, AFFINE[0, 3])
    np.testing.assert_array_equal(images["t1"].dataobj, small_head()["T1"])
    assert (list(result.region_uncertainty), result.probabilities) == (["WT", "TC"], {})
    assert "enhancing tumour not measured" in repr(result)


def test_a_notebook_shows_the_verdict_and_the_tumour(segmenter):
    result = segmenter(**head_in_memory(), case="<b>")
    cell = result._repr_html_()
    assert "&lt;b&gt;: review" in cell
    assert "the brain measures only" in cell
    picture = base64.b64decode(re.search(r'alt="FLAIR" src="data:image/\w+;base64,([^"]+)', cell)[1])
    red, _, blue = np.asarray(Image.open(io.BytesIO(picture)).convert("RGB"), int).T
    assert np.count_nonzero(blue - red > 60) > 50


@pytest.mark.parametrize(
    ("replaced", "message"),
    [
        ({"t2": None}, "study: no t2; give it"),
        (dict.fromkeys(KEYWORDS), "there are no images"),
        ({"t2": small_head()["T2"]}, "<t2> is of type ndarray; give a path"),
        ({"t2": "absent.nii.gz"}, "absent.nii.gz does not exist"),
        ({"t2": SimpleITK.Image(8, 8, SimpleITK.sitkUInt8)}, "<t2>"),
        ({"t2": nib.Nifti1Image(np.stack([small_head()["T2"]] * 2, -1), AFFINE)}, "<t2> holds 2 volumes"),
        ({"t2": head_in_memory()["flair"]}, r"in memory, T2 and FLAIR are the same image \(<t2> and <flair>\)"),
    ],
)
def test_bad_images_get_one_line(segmenter, replaced, message):
    with pytest.raises(InputError, match=message) as refusal:
        segmenter(**head_in_memory(**replaced))
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize(
    ("option", "message"), [("output_dir", "use custom_nets.segment"), ("t1", "when you call"), ("ttta", "no option")]
)
def test_options_that_would_do_nothing_are_refused(option, message):
    with pytest.raises(InputError, match=message):
        Segmenter(**{option: "x"})


def test_importing_it_is_light():
    check = "import sys; from custom_nets import Segmenter; assert not {'numpy', 'torch'} & set(sys.modules)"
    assert run([sys.executable, "-c", check]).returncode == 0
