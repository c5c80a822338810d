"""Choosing among image files, as a converter from DICOM leaves them."""

import numpy as np
import pytest
import SimpleITK as sitk

from custom_nets.clinical.discovery import find_raw_studies
from custom_nets.studies.reading.images import Grid, as_itk

AXIAL, CORONAL, FINE, SLAB = (1, 1, 5), (1, 5, 1), (1, 1, 1), (1, 1, 0.9)


@pytest.fixture
def studies_of(tmp_path):
    def find(files, sequences="available", suffix=".nii.gz"):
        for name, spacing in files.items():
            shape = tuple(
                round(extent / step)
                for extent, step in zip((112, 112, 40 if spacing == SLAB else 112), spacing, strict=True)
            )
            grid = Grid.from_affine(shape, np.diag([*spacing, 1.0]) @ np.diag([1.01, 1.01, 1.01, 1]))
            sitk.WriteImage(as_itk(np.zeros(shape, np.uint8), grid), tmp_path / f"{name}{suffix}")
        return find_raw_studies(tmp_path, sequences)

    return find


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd"])
@pytest.mark.parametrize(
    ("best", "other", "reason"),
    [
        (("p_t1_mprage_KM_9", FINE), ("p_t1_se_KM_8", AXIAL), "its slices are thicker"),
        (("p_t1_se_KM_8", AXIAL), ("p_t1_vibe_KM_9", SLAB), "it covers less of the brain"),
        (("p_AX_T1_POST", AXIAL), ("p_COR_T1_POST", CORONAL), "it is not axial"),
        (("p_AXT1PRE", AXIAL), ("p_3DT1", FINE), "it may have contrast"),
    ],
)
def test_of_two_files_the_rule_takes_one_says_why_and_marks_the_study(studies_of, best, other, reason, suffix):
    (study,) = studies_of(dict([best, other, ("p_AX_FLAIR", AXIAL), ("p_AX_T2", AXIAL)]), suffix=suffix)
    assert (study.case, len(study.images)) == ("p", 3)
    (line,) = study.describe_choice()
    assert line.endswith(f"is {best[0]}{suffix}; not {other[0]}{suffix}: {reason}")
    assert best[0] in study.review_reasons[0]


def test_planes_at_the_end_of_the_names_make_no_second_study(studies_of):
    (study,) = studies_of({"p_t1_tra": AXIAL, "p_t2_tra": AXIAL, "p_t1_cor": CORONAL, "p_flair_cor": CORONAL})
    assert [source.name for source in study.images.values()] == [
        f"p_{end}.nii.gz" for end in ("t1_tra", "t2_tra", "flair_cor")
    ]


@pytest.mark.parametrize(
    "files",
    [
        {"p_t1": AXIAL, "p_t1_repeat": AXIAL},
        {"p_t1_20200101": AXIAL, "p_t1_20210101": FINE},
        {"ann_t1": AXIAL, "bob_t1": FINE, "cy_flair": AXIAL},
    ],
)
def test_files_that_are_alike_or_of_two_dates_or_people_stay_an_error(studies_of, files):
    (study,) = studies_of(files)
    assert "both look like T1" in study.problem


def test_two_peoples_files_in_one_folder_are_two_studies(studies_of):
    files = {"p1_AXT1POST": AXIAL, "p1_AXT2FLAIR": AXIAL, "p2_3DT1POST": FINE, "p2_AXT2FLAIR": AXIAL}
    assert {study.case: list(study.images) for study in studies_of(files)} == {
        case: ["T1c", "FLAIR"] for case in ("p1", "p2")
    }


def test_series_numbers_in_front_name_no_person(studies_of):
    (study,) = studies_of({"3_t2_tse": AXIAL, "4_flair": AXIAL, "7_t1_se_KM": AXIAL, "9_t1_mprage_KM": FINE})
    assert study.images["T1c"].name == "9_t1_mprage_KM.nii.gz"


def test_a_tie_does_not_matter_for_a_sequence_that_is_not_wanted(studies_of):
    (study,) = studies_of(dict.fromkeys(("p_t1", "p_t1_repeat", "p_t1c"), AXIAL), "T1c")
    assert (study.problem, study.review_reasons, list(study.images)) == (None, (), ["T1c"])
