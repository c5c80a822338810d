import gzip

import nibabel as nib
import numpy as np
import pytest
import SimpleITK
from hypothesis import given
from hypothesis import strategies as st
from nibabel.affines import apply_affine, from_matvec
from scipy.spatial.transform import Rotation

from custom_nets import InputError
from custom_nets.core.morphology import bounding_box
from custom_nets.core.sequences import SEQUENCES
from custom_nets.studies.finding.discovery import find_studies
from custom_nets.studies.reading.frame import Frame
from custom_nets.studies.reading.images import Grid, read_image
from custom_nets.studies.reading.scan import read_scan
from tests.support import AFFINE, save, small_head, write_study


def scan_of(folder, **options):
    return read_scan(find_studies(folder, **options)[0])


def assert_same(scan, clean):
    np.testing.assert_allclose(scan.frame.affine, clean.frame.affine, atol=1e-3)
    for name in SEQUENCES:
        np.testing.assert_allclose(scan.images[name], clean.images[name], atol=2e-3)


@pytest.mark.parametrize(
    "change",
    [
        lambda v: v.astype(">f8") * 1e-7,
        lambda v: np.where(v > 0, (v - 400.5) / 90, 0).astype(np.float32),
        lambda v: np.where(v > 0, v, 1e-6).astype(np.float32),
        lambda v: np.where(v > 0, v, np.nan).astype(np.float32),
        lambda v: v - 1024,
        lambda v: v[..., None],
    ],
    ids=["tiny big-endian", "z-scored", "faint background", "NaN background", "negative", "fourth axis"],
)
def test_intensities_as_people_store_them(study, tmp_path, change):
    changed = write_study(tmp_path / "other", **{name: change(small_head()[name]) for name in SEQUENCES})
    assert_same(scan_of(changed), scan_of(study))


def test_units_of_metres(study):
    clean = scan_of(study)
    for name in SEQUENCES:
        image = nib.Nifti2Image(small_head()[name], np.diag([1e-3, 1e-3, 1e-3, 1]) @ AFFINE)
        image.header.set_xyzt_units("meter")
        nib.save(image, study / f"head_{name.lower()}.nii.gz")
    assert_same(scan_of(study), clean)


@pytest.mark.parametrize("suffix", [".mha", ".nrrd"])
def test_itk_formats(study, tmp_path, suffix):
    (tmp_path / "itk").mkdir()
    for name in SEQUENCES:
        image = SimpleITK.ReadImage(study / f"head_{name.lower()}.nii.gz")
        SimpleITK.WriteImage(image, last := tmp_path / "itk" / f"{name}{suffix}", useCompression=True)
    last = last.rename(last.with_suffix(suffix.upper()))
    assert_same(scan_of(tmp_path / "itk"), scan_of(study))
    last.write_bytes(last.read_bytes()[:-5000])
    with pytest.raises(InputError, match="damaged"):
        scan_of(tmp_path / "itk")


@pytest.mark.parametrize("axis", [0, -1])
def test_a_stack_in_either_axis_order(study, tmp_path, axis):
    order = SEQUENCES[::-1]
    stack = save(tmp_path / "stack" / "a.nii.gz", np.stack([small_head()[name] for name in order], axis))
    assert_same(scan_of(stack.parent, channel_order=order), scan_of(study))


def test_sequences_on_different_grids_meet_in_world_space(study):
    clean = scan_of(study)
    nib.save(nib.load(study / "head_t2.nii.gz").slicer[::-1, :, 1:], study / "head_t2.nii.gz")
    finer = small_head()["FLAIR"].repeat(3, axis=2)
    save(study / "head_flair.nii.gz", finer, AFFINE @ from_matvec(np.diag([1, 1, 1 / 3]), [0, 0, -1 / 3]))
    assert_same(scan_of(study), clean)


@given(
    angles=st.tuples(*[st.floats(-180, 180)] * 3),
    spacing=st.tuples(*[st.sampled_from([-2.0, -0.5, 1.0, 5.0])] * 3),
    corner=st.tuples(*[st.integers(0, 3)] * 3),
)
def test_the_frame_keeps_every_voxel_at_its_place_in_the_world(angles, spacing, corner):
    affine = from_matvec(Rotation.from_euler("xyz", angles, degrees=True).as_matrix() * spacing, [5, -7, 9])
    voxels = np.zeros((8, 9, 10), np.int16)
    voxels[*(slice(start, start + size) for start, size in zip(corner, (3, 4, 5), strict=True))].flat = range(1, 61)
    frame = Frame(Grid.from_affine(voxels.shape, affine), bounding_box(voxels > 0))
    cropped = frame.crop(voxels)
    np.testing.assert_array_equal(frame.paste(cropped), voxels)
    np.testing.assert_allclose(frame.spacing, nib.affines.voxel_sizes(frame.affine), atol=1e-4)
    here, there = np.argwhere(cropped == 17), np.argwhere(voxels == 17)
    np.testing.assert_allclose(apply_affine(frame.affine, here), apply_affine(affine, there), atol=1e-3)


def test_no_flipped_bit_changes_a_voxel_unnoticed(tmp_path):
    voxels = small_head()["T1"]
    content, refused = save(path := tmp_path / "t1.nii.gz", voxels).read_bytes(), 0
    for place in np.random.default_rng(0).integers(len(content), size=60):
        path.write_bytes(content[:place] + bytes([content[place] ^ 4]) + content[place + 1 :])
        try:
            np.testing.assert_array_equal(read_image(path)[0][0], voxels)
        except InputError:
            refused += 1
    assert refused > 50


def huge_header(_):
    header = nib.Nifti1Header()
    header.set_data_shape((2000, 2000, 2000))
    return gzip.compress(header.binaryblock + bytes(4))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda content: content[: len(content) // 2], "damaged"),
        (lambda content: content[:-4], "damaged"),
        (lambda _: b"", "damaged"),
        (lambda _: b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (huge_header, "the limit is"),
    ],
)
def test_a_spoilt_file_gets_one_line_with_the_case_and_the_file(study, spoil, message):
    path = study / "head_t2.nii.gz"
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(InputError, match=rf"^head: .*head_t2.nii.gz .*{message}[^\n]*$"):
        scan_of(study)


@pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN"), (np.inf, "infinite")])
def test_one_voxel_that_is_no_number(study, value, message):
    voxels = small_head()["T1"].astype(np.float32)
    voxels[30, 30, 30] = value
    with pytest.raises(InputError, match=message):
        scan_of(write_study(study, T1=voxels))


@pytest.mark.parametrize("voxels", [small_head()["T1"] * 0, np.sign(small_head()["T1"])], ids=["zeros", "mask"])
def test_a_constant_image(study, voxels):
    with pytest.raises(InputError, match="constant"):
        scan_of(write_study(study, T1=voxels))


@pytest.mark.parametrize(("scale", "message"), [(0.001, "voxels of"), (10, "spans")])
def test_an_impossible_spacing(study, scale, message):
    with pytest.raises(InputError, match=message):
        scan_of(write_study(study, affine=np.diag([scale, scale, scale, 1])))


def test_a_missing_or_conflicting_orientation_is_a_doubt(study):
    for path in study.iterdir():
        image = nib.load(path)
        image.set_qform(np.diag([-1, 1, 1, 1]), "scanner", update_affine=False)
        nib.save(image, path)
    assert "qform and sform disagree" in scan_of(study).review_reasons[0]
    assert "no orientation" in scan_of(write_study(study, affine=None)).review_reasons[0]


def test_a_voxel_size_that_contradicts_the_affine_is_marked(study):
    image = nib.load(path := study / "head_t1c.nii.gz")
    image.header["pixdim"][3] = 1.5
    nib.save(nib.Nifti1Image(np.asarray(image.dataobj), None, image.header), path)
    assert "voxel size and sform disagree" in scan_of(study).review_reasons[0]
