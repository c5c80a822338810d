"""The inference config, from files to files."""

import itertools
import socket

import nibabel as nib
import numpy as np
import pytest
import SimpleITK
import torch
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation

import custom_nets
from custom_nets import InputError
from custom_nets.core.overlap import dice
from custom_nets.core.sequences import SEQUENCES
from custom_nets.inference.entropy import binary_entropy
from tests.support import AFFINE, TINY, load, small_head, summary_of, write_study

MAPS = ("_unc_whole", "_unc_core", "_unc_enhance")


def test_a_studys_outputs(segment, study, tmp_path, tiny_run):
    (result,) = segment(study, probabilities=True, uncertain_regions=True)
    folder, truth = tmp_path / "out" / "head", small_head()["seg"]
    labels = load(folder / "head.nii.gz")
    assert (labels.dtype, set(np.unique(labels))) == (np.uint8, {0, 1, 2, 3})
    assert dice(labels > 0, truth > 0) > 0.8
    assert dice(labels == 3, truth == 3) > 0.6

    assert result == summary_of(tmp_path / "out", "head")
    assert result["regions"]["TC"]["volume_ml"] == pytest.approx(np.isin(labels, (1, 3)).sum() / 1000)
    assert 0 < result["regions"]["WT"]["vvc"] < 0.3
    assert (result["calibrated"], result["regions"]["WT"]["volume_interval_ml"]) == (False, None)
    assert result["inputs"]["FLAIR"]["file"] == str(study / "head_flair.nii.gz")
    assert (result["weights"][0]["file"], result["version"]) == (str(tiny_run / "model.pt"), custom_nets.__version__)
    centre = apply_affine(AFFINE, ndimage.center_of_mass(truth > 0))
    assert result["lesions"][0]["centre_ras_mm"] == pytest.approx(centre, abs=2)

    probability, entropy = load(folder / "head_prob_enhance.nii.gz"), load(folder / "head_unc_enhance.nii.gz")
    assert (entropy.dtype, entropy.max()) == (np.uint8, 100)
    np.testing.assert_allclose(entropy, 100 * binary_entropy(torch.tensor(probability)), atol=0.51)
    assert not probability[small_head()["T1"] == 0].any()
    uncertain = load(folder / "head_uncertain_enhance.nii.gz")
    assert ((uncertain >= 2) == (labels == 3)).all()
    assert entropy[np.isin(uncertain, (1, 2))].min() >= 85 >= entropy[uncertain == 3].max()


def test_all_48_orientations_give_one_result_in_world_space(segment, tmp_path):
    turns = list(itertools.product(itertools.permutations(range(3)), itertools.product((1, -1), repeat=3)))
    for number, turn in enumerate(turns):
        images = {
            name: nib.Nifti1Image(small_head()[name], AFFINE).as_reoriented(np.transpose(turn)) for name in SEQUENCES
        }
        volumes = {name: np.asarray(image.dataobj) for name, image in images.items()}
        write_study(tmp_path / "cases" / f"o{number}", affine=images["T1"].affine, seg=None, **volumes)
    segment(tmp_path / "cases", report=False)
    codes = set()
    for number, kind in itertools.product(range(len(turns)), ("", *MAPS)):
        image = nib.load(tmp_path / "out" / f"o{number}" / f"o{number}{kind}.nii.gz")
        codes.add(nib.aff2axcodes(image.affine))
        canonical = nib.as_closest_canonical(image)
        np.testing.assert_allclose(canonical.affine, AFFINE)
        assert np.array_equal(canonical.dataobj, first := load(tmp_path / "out" / "o0" / f"o0{kind}.nii.gz"))
        assert first.any()
    assert len(codes) == 48


@pytest.mark.parametrize(("qform", "sform", "unit"), [(1, 0, "mm"), (2, 4, "micron"), (0, 0, "unknown")])
def test_an_oblique_anisotropic_study_keeps_its_header_geometry(segment, study, tmp_path, qform, sform, unit):
    affine = from_matvec(Rotation.from_euler("x", 12, degrees=True).as_matrix() * [0.5, 1, 2], [3, 4, 5])
    affine[:3] *= 1000 if unit == "micron" else 1
    stored = {name: voxels.repeat(2, axis=0)[:, :, ::2] for name, voxels in small_head().items()}
    for name in SEQUENCES:
        image = nib.Nifti1Image(stored[name], None)
        image.set_qform(affine, qform), image.set_sform(affine, sform), image.header.set_xyzt_units(unit)
        image.header["descrip"] = "a patient's name"
        nib.save(image, study / f"head_{name.lower()}.nii.gz")
    (result,) = segment(study)
    source = SimpleITK.ReadImage(study / "head_t1c.nii.gz")
    for kind in ("", *MAPS):
        written = nib.load(path := tmp_path / "out" / "head" / f"head{kind}.nii.gz").header
        assert (written["qform_code"], written["sform_code"], written["descrip"]) == (qform, sform, b"")
        assert SimpleITK.ReadImage(path).IsSameImageGeometryAs(source)
    assert dice(load(tmp_path / "out" / "head" / "head.nii.gz") > 0, stored["seg"] > 0) > 0.8
    assert result["regions"]["WT"]["volume_ml"] == pytest.approx((small_head()["seg"] > 0).sum() / 1000, rel=0.25)


def test_another_editions_label_values(segment, study, tmp_path):
    segment(study), segment(study, "old", label_scheme="brats2018")
    ours, old = (load(tmp_path / output / "head" / "head.nii.gz") for output in ("out", "old"))
    np.testing.assert_array_equal(old, np.where(ours == 3, 4, ours))


@pytest.mark.parametrize(
    ("options", "samples"),
    [
        ({"tta": "flips", "crf": "naive"}, 16),
        (
            {
                "tta": "monte_carlo",
                "tta_draws": 6,
                "crf": "uncertainty",
                "uncertainty": "vote_entropy,mutual_information",
            },
            6,
        ),
    ],
)
def test_augmentation_and_crf(segment, study, tmp_path, options, samples):
    (result,) = segment(study, **options)
    assert result["samples"] == samples
    assert ("head_mutual_information_core.nii.gz" in result["outputs"]) == ("uncertainty" in options)
    assert dice(load(tmp_path / "out" / "head" / "head.nii.gz") > 0, small_head()["seg"] > 0) > 0.8


def test_without_t1c_nothing_is_said_of_enhancement(segment, study, tmp_path):
    (study / "head_t1c.nii.gz").unlink()
    with pytest.raises(InputError, match=r"head: no T1c file .* --sequences T1,T2,FLAIR"):
        segment(study)
    assert not (tmp_path / "out").exists()
    (result,) = segment(study, sequences="T1,T2,FLAIR")
    assert (result["sequences"], result["regions"]["ET"]["volume_ml"]) == (["T1", "T2", "FLAIR"], None)
    assert any("without T1c" in reason for reason in result["review_reasons"])
    assert "head_unc_enhance.nii.gz" not in result["outputs"]
    assert load(tmp_path / "out" / "head" / "head.nii.gz").max() == 2


def test_members_refuse_a_subset_that_they_were_not_trained_for(segment, cohort, study, tmp_path):
    weights = custom_nets.train(cohort, tmp_path / "run", overlays=[TINY], sequence_dropout=0, epochs=1, folds=0)
    with pytest.raises(InputError, match="these weights need T1,T1c,T2,FLAIR"):
        segment(study, weights=weights, sequences="FLAIR")


def test_no_connection_is_opened(segment, study, monkeypatch):
    opened = []
    monkeypatch.setattr(socket.socket, "connect", lambda _, address: opened.append(address))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *address, **_: opened.append(address))
    assert segment(study)
    assert opened == []
