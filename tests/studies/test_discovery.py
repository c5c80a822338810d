import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from custom_nets import InputError
from custom_nets.core.sequences import SEQUENCES
from custom_nets.studies.finding.discovery import find_studies
from tests.support import save, small_head


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return [root / name for name in names]


def vsd(kind, number):
    name = f"VSD.Brain.XX.O.{kind}.{number}"
    return f"HGG/brats_2013_pat0001_1/{name}/{name}.mha"


UCSF, UPENN = "UCSF-PDGM-0115", "UPENN-GBM-00001_11"
# The case; its T1, T1c, T2, FLAIR and labels; the files to skip; the label scheme.
LAYOUTS = [
    (
        "brats_2013_pat0001_1",
        [vsd("MR_T1", 3), vsd("MR_T1c", 4), vsd("MR_T2", 5), vsd("MR_Flair", 2), vsd("OT", 7)],
        [],
        "brats2015",
    ),
    ("Brats18_A_1", [f"Brats18_A_1_{n}.nii.gz" for n in ("t1", "t1ce", "t2", "flair", "seg")], [], "brats2021"),
    *(
        (case, [f"x/{case}-{n}.nii.gz" for n in ("t1n", "t1c", "t2w", "t2f", "seg")], [], scheme)
        for case, scheme in (("BraTS-SSA-00002-000", "brats2023"), ("BraTS-GLI-00005-100", "brats2024"))
    ),
    (
        UCSF,
        [f"{UCSF}_nifti/{UCSF}_{n}.nii.gz" for n in ("T1", "T1c", "T2", "FLAIR", "tumor_segmentation")],
        [f"{UCSF}_nifti/{UCSF}_{n}.nii.gz" for n in ("T1_bias", "T1c_bias", "ADC", "brain_segmentation")],
        "brats2021",
    ),
    (
        UPENN,
        [*(f"images/{UPENN}/{UPENN}_{n}.nii.gz" for n in ("T1", "T1GD", "T2", "FLAIR")), f"segm/{UPENN}_segm.nii.gz"],
        [f"raw/{UPENN}/{UPENN}_T1_unstripped.nii.gz", f"auto/{UPENN}_automated_approx_segm.nii.gz"],
        "brats2021",
    ),
    (
        "sub-01_ses-2",
        [f"sub-01/ses-2/anat/sub-01_ses-2_{n}.nii.gz" for n in ("T1w", "ce-gadolinium_T1w", "T2w", "FLAIR", "dseg")],
        ["sub-01/ses-2/anat/sub-01_ses-2_T1w.json", "sub-01/ses-2/anat/sub-01_ses-2_T2starw.nii.gz"],
        None,
    ),
    (
        "Zoë v1.2",
        [f"Zoë v1.2/{n}" for n in ("t1.nii", "T1_post.NII.GZ", "T2.mha", "T2 FLAIR.nrrd", "seg.nii")],
        [f"Zoë v1.2/{n}" for n in ("._t1.nii", "t1_mask.nii", "brain_mask.nii", "notes.txt", "scout_0001.nii")],
        None,
    ),
]


@pytest.mark.parametrize(("case", "names", "strays", "scheme"), LAYOUTS, ids=[layout[0] for layout in LAYOUTS])
def test_each_data_sets_layout(tmp_path, case, names, strays, scheme):
    *images, labels = touch(tmp_path, *names)
    touch(tmp_path, *strays)
    (study,) = find_studies(tmp_path)
    assert (study.case, study.problem, study.label_file, study.scheme) == (case, None, labels, scheme)
    assert [study.images[name].path for name in SEQUENCES] == images


@given(
    cases=st.lists(st.from_regex(r"p[a-zé0-9 ._-]{0,6}[0-9]", fullmatch=True), min_size=1, max_size=4, unique=True),
    spellings=st.sampled_from([("t1", "t1ce", "t2", "flair"), ("T1_pre", "T1_post", "T2w", "T2_FLAIR")]),
    layout=st.sampled_from(["{0}_{1}.nii.gz", "{0}/{1}.nii", "site/{0}/{0}-{1}.mha"]),
)
def test_every_study_is_found_whatever_its_name(cases, spellings, layout):
    with tempfile.TemporaryDirectory() as folder:
        files = {case: touch(Path(folder), *(layout.format(case, name) for name in spellings)) for case in cases}
        assert {s.case: [s.images[name].path for name in SEQUENCES] for s in find_studies(folder)} == files


def test_the_same_names_in_different_folders_stay_apart_and_keep_their_patient(tmp_path):
    visits = ("ann/before", "ann/after", "bob/before", "bob/after")
    touch(tmp_path, *(f"{visit}/{name}.nii" for visit in visits for name in SEQUENCES))
    assert {s.case: s.patient for s in find_studies(tmp_path)} == {v.replace("/", "_"): v[:3] for v in visits}


def touch_study(root, folder):
    touch(root, *(f"{folder}/{name}.nii" for name in SEQUENCES))


def test_a_persons_visits_stay_together_even_where_only_some_names_clash(tmp_path):
    for visit in ("ann/2020", "ann/2021", "bob/2020", "bob/2022", "cy/baseline"):
        touch_study(tmp_path, visit)
    assert [(study.case, study.patient) for study in find_studies(tmp_path)][1::3] == [
        ("ann_2021", "ann"),
        ("cy_baseline", "cy"),
    ]


@pytest.mark.parametrize(
    ("labels", "own"),
    [
        ("labels/001.nii.gz", True),
        ("segmentations/001/seg.nii.gz", True),
        ("siteB/001/seg.nii.gz", False),
        ("segresnet_predictions/001_seg.nii.gz", False),
        ("siteA/001/predicted/001_seg.nii.gz", False),
    ],
)
def test_labels_in_another_folder_count_only_if_it_is_named_for_labels(tmp_path, labels, own):
    touch_study(tmp_path, "siteA/001")
    assert find_studies(tmp_path)[0].labels == ()
    paths = touch(tmp_path, labels)
    assert find_studies(tmp_path)[0].labels == (tuple(paths) if own else ())


def test_labels_that_share_the_images_suffix(tmp_path):
    *_, labels = touch(tmp_path, *(f"p_{name}_reg.nii" for name in (*SEQUENCES, "seg")))
    assert find_studies(tmp_path)[0].label_file == labels


def test_stacks_beside_named_studies_and_a_foreign_data_set_stop_nothing(tmp_path):
    touch_study(tmp_path, "a")
    save(tmp_path / "a/b.nii.gz", np.zeros((8, 8, 8, 4), np.int16))
    touch(tmp_path, "ct/imagesTr/c_0000.nii.gz")
    (tmp_path / "ct/dataset.json").write_text('{"channel_names": {"0": "CT"}}')
    assert [(study.case, study.problem is None) for study in find_studies(tmp_path)] == [("a", True), ("c", False)]
    assert [study.case for study in find_studies(tmp_path, channel_order=SEQUENCES)] == ["a", "b", "c"]


def test_a_listed_stack_follows_the_stated_order(tmp_path):
    save(tmp_path / "b.nii.gz", np.zeros((8, 8, 8, 4), np.int16))
    (tmp_path / "list.csv").write_text("case,image\nb,b.nii.gz")
    assert "--channel_order" in find_studies(tmp_path / "list.csv")[0].problem
    assert find_studies(tmp_path / "list.csv", channel_order="flair,t1,t1c,t2")[0].images["T1"].volume == 1


def test_time_points_named_like_sequences(tmp_path):
    touch(tmp_path, *(f"p_{time}_{name}.nii" for time in ("t1", "t2") for name in SEQUENCES))
    assert [(study.case, study.problem) for study in find_studies(tmp_path)] == [("p_t1", None), ("p_t2", None)]


def test_two_candidates_are_a_problem_that_names_both_and_the_flag(tmp_path):
    touch(tmp_path, "t1.nii", "t1_repeat.nii", "t1c.nii", "t2.nii", "flair.nii")
    (study,) = find_studies(tmp_path)
    assert all(word in study.problem for word in ("t1.nii", "t1_repeat.nii", "--t1"))


def test_a_missing_sequence_is_a_problem_until_the_flag_leaves_it_out(tmp_path):
    touch(tmp_path, "t1c.nii", "flair.nii")
    assert "no T1 or T2 file" in find_studies(tmp_path)[0].problem
    assert "--sequences T1c,FLAIR" in find_studies(tmp_path)[0].problem
    assert find_studies(tmp_path, "flair,t1ce")[0].problem is None


def test_numbered_channels_take_their_order_from_dataset_json_or_the_flag(tmp_path):
    *images, labels = touch(tmp_path, *(f"imagesTr/A_001_000{n}.nii.gz" for n in range(4)), "labelsTr/A_001.nii.gz")
    assert "--channel_order" in find_studies(tmp_path)[0].problem
    assert find_studies(tmp_path, channel_order="flair,t1,t1c,t2")[0].images["T2"].path == images[3]
    regions = {"background": 0, "whole tumor": [1, 2, 3], "tumor core": [2, 3], "enhancing tumor": [3]}
    channels = {"0": "T1", "1": "T1ce", "2": "T2", "3": "Flair"}
    (tmp_path / "dataset.json").write_text(json.dumps({"channel_names": channels, "labels": regions}))
    (study,) = find_studies(tmp_path)
    assert (study.images["T2"].path, study.label_file, study.scheme) == (images[2], labels, "decathlon")


def test_a_decathlon_stack(tmp_path):
    save(tmp_path / "imagesTr/BRATS_001.nii.gz", np.zeros((8, 8, 8, 4), np.int16))
    (labels,) = touch(tmp_path, "labelsTr/BRATS_001.nii.gz")
    assert "--channel_order" in find_studies(tmp_path)[0].problem
    names = {"0": "background", "1": "edema", "2": "non-enhancing tumor", "3": "enhancing tumour"}
    channels = {"0": "FLAIR", "1": "T1w", "2": "t1gd", "3": "T2w"}
    (tmp_path / "dataset.json").write_text(json.dumps({"modality": channels, "labels": names}))
    (study,) = find_studies(tmp_path)
    assert [study.images[name].volume for name in SEQUENCES] == [1, 2, 3, 0]
    assert (study.label_file, study.scheme) == (labels, "decathlon")


@pytest.mark.parametrize(
    "text",
    [
        "case,T1,T1c,T2,FLAIR\n007,d/a.nii,d/b.nii,d/c.nii,d/e.nii\n",
        '\ufeffMy studies;;;;\r\n\r\nCase ID;flair;T1 ;t1ce;T2\r\n007; d\\e.nii;"d/a.nii";d/b.nii;d/c.nii\r\n;;;;\r\n',
    ],
)
def test_a_list_as_a_spreadsheet_saves_it(tmp_path, text):
    (tmp_path / "list.csv").write_bytes(text.encode())
    (study,) = find_studies(tmp_path / "list.csv")
    assert study.case == "007"
    assert [study.images[name].path for name in SEQUENCES] == [tmp_path / f"d/{name}.nii" for name in "abce"]


@pytest.mark.parametrize(
    ("rows", "message"), [("a,x.nii\nA,y.nii", "twice"), ("../up,x.nii", "cannot name a folder"), ("", "no studies")]
)
def test_a_bad_list_is_refused(tmp_path, rows, message):
    (tmp_path / "list.csv").write_text(f"case,T1\n{rows}")
    with pytest.raises(InputError, match=message):
        find_studies(tmp_path / "list.csv")


def test_explicit_files(tmp_path):
    files = dict(zip(SEQUENCES, touch(tmp_path, *(f"p7/{n}.nii" for n in "abcd")), strict=True))
    (study,) = find_studies(None, files=files)
    assert (study.case, {name: source.path for name, source in study.images.items()}) == ("p7", files)


def test_a_file_of_another_visit_does_not_complete_a_study(tmp_path):
    for name in ("baseline_t1", "baseline_t1c", "baseline_t2", "followup_flair"):
        save(tmp_path / f"{name}.nii.gz", small_head()["T1"])
    assert [(study.case, bool(study.problem)) for study in find_studies(tmp_path)] == [
        ("baseline", True),
        ("followup", True),
    ]
