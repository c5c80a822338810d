"""Every folder with images and every row of a list becomes a study or a named problem."""

import pytest

from custom_nets import InputError
from custom_nets.core.sequences import SEQUENCES
from custom_nets.studies.finding.discovery import find_studies
from tests.studies.test_discovery import touch, touch_study


@pytest.mark.parametrize(
    ("names", "seen", "remedy"),
    [
        (["odd/t1.img", "odd/t1.hdr"], "t1.img", "convert them to NIfTI"),
        (["odd/flair.mgz"], "flair.mgz", "convert them to NIfTI"),
        (["odd/scan3.nii", "odd/scan4.nii"], "scan3.nii, scan4.nii", "--t1c"),
        (["odd/odd_seg.nii.gz"], "odd_seg.nii.gz", "--t1c"),
        (["odd/images.tar.gz"], "images.tar.gz", "unpack them"),
        (["later/good/good_t1.mgz"], "good_t1.mgz", "convert them to NIfTI"),
        (["good/other_t1.mgz"], "other_t1.mgz", "convert them to NIfTI"),
    ],
)
def test_images_that_make_no_study_are_named_with_a_remedy(tmp_path, names, seen, remedy):
    touch_study(tmp_path, "good")
    touch(tmp_path, *names)
    good, odd = find_studies(tmp_path)
    assert (good.case, good.problem) == ("good", None)
    assert odd.case != good.case and seen in odd.problem and remedy in odd.problem


def test_dicom_and_dangling_links_are_named(tmp_path):
    for folder in ("good", "partly"):
        touch_study(tmp_path, folder)
    touch(tmp_path, "scanner/IM1")[0].write_bytes(bytes(128) + b"DICM")
    (tmp_path / "unmounted").symlink_to(tmp_path / "nowhere")
    (link := tmp_path / "partly/T2.nii").unlink()
    link.symlink_to(tmp_path / "nowhere")
    studies = {study.case: study for study in find_studies(tmp_path, "available")}
    assert "--raw" in studies["scanner"].problem
    assert "dangling link" in studies["unmounted"].problem
    assert studies["partly"].images["T2"].path == link


def test_a_studys_other_images_are_no_error(tmp_path):
    touch_study(tmp_path, "p1")
    touch(tmp_path, "p1/dwi/adc.nii", "p1/t1.mgz", "masks/p1_brain_mask.nii.gz")
    touch(tmp_path, "p1/dT1.nii", "p1/T2_FFE.nii", "p1/T1_subtraction.nii")
    assert [(study.case, study.problem) for study in find_studies(tmp_path)] == [("p1", None)]


@pytest.mark.parametrize(
    "names",
    [
        ("t1_masked", "t1c_masked", "t2_masked", "flair_masked"),
        ("t1_Predrag", "t1c_Predrag", "t2_Predrag", "flair_Predrag"),
        ("pat1T1", "pat1T1C", "pat1T2", "pat1FLAIR"),
        ("pat1_AXT1", "pat1_AXT1POST", "pat1_AXT2", "pat1_fla"),
        ("2_t1_se_tra", "7_t1_mprage_sag_KM", "3_t2_tse_tra", "4_t2_tirm_dark-fluid"),
        ("p_t1_se_2", "p_t1_mprage_KM_9", "p_t2_tse_tra_3", "p_t2_tirm_tra_dark-fluid_4"),
        ("p_precontrast_T1", "p_post_contrast_T1", "p_T2", "p_FLAIR"),
        ("p_T1_sans_dotarem", "p_T1_dotarem", "p_T2", "p_FLAIR"),
        ("p_AXT1PRE", "p_AXT1POSTCON", "p_AXT2FRFSE", "p_AXT2FLAIR"),
        ("p_Ax_T1_FLAIR", "p_3D_T1_POST", "p_Ax_T2", "p_Ax_T2_FLAIR"),
        ("AXT1_Ludwig", "AXT1POST_Ludwig", "AXT2_Ludwig", "AXFLAIR_Ludwig"),
        ("T1prereg", "T1post", "T2reg", "FLAIRreg"),
        ("pat1_Ax_T1_FLAIR", "pat1_post_cor_T1", "pat1_Ax_T2", "pat1_Sag_T2_FLAIR"),
    ],
)
def test_files_are_recognised_by_the_words_of_series_descriptions(tmp_path, names):
    files = touch(tmp_path, *(f"a/{name}.nii.gz" for name in names))
    (study,) = find_studies(tmp_path)
    assert (study.problem, [study.images[name].path for name in SEQUENCES]) == (None, files)


@pytest.mark.parametrize(
    "names",
    [
        ("p1_t2", "p2_flair"),
        ("ann_t1", "ann_t2", "bob_t1c", "bob_flair"),
        ("p_pre_t1", "p_pre_t2", "p_post_flair"),
        ("p_ax_t1", "p_ax_t2", "p_sag_t1"),
    ],
)
def test_two_studies_files_are_not_joined(tmp_path, names):
    touch(tmp_path, *(f"{name}.nii" for name in names))
    assert len(find_studies(tmp_path, "available")) == 2


@pytest.mark.parametrize(
    "rows", ['a,"a.nii,\nb,b.nii,\n', 'a,a.nii,"big\nb,b.nii,\nc,c.nii,', 'a,a.nii,"x\nb,b.nii,y"\nc,c.nii,']
)
def test_a_stray_quote_does_not_cut_a_list_short(tmp_path, rows):
    (tmp_path / "list.csv").write_text(f"case,T1,note\n{rows}")
    with pytest.raises(InputError, match="line 2: a quote"):
        find_studies(tmp_path / "list.csv")


def test_a_lists_own_columns_are_kept_and_a_shifted_row_is_a_problem(tmp_path):
    (tmp_path / "list.csv").write_text('case,note,T1,Date\na,"two\nlines",a.nii,2021-03-04\nb,1,5,b.nii,2021-03-05\n')
    first, second = find_studies(tmp_path / "list.csv", "T1")
    assert (first.columns, first.problem) == ({"note": "two\nlines", "Date": "2021-03-04"}, None)
    assert "line 4 has more cells" in second.problem
