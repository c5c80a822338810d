"""Finding the four series by their tags."""

import shutil

import pydicom
import pytest

from benchmarks.dicom_studies import PROTOCOL, merge_as_enhanced
from custom_nets import InputError
from custom_nets.clinical.dicom.weighting import described_contrast, is_anatomical, weighting
from custom_nets.clinical.discovery import find_raw_studies
from tests.clinical.conftest import find_series
from tests.support import write_study

USUAL = {"T1": "2", "T1c": "7", "T2": "3", "FLAIR": "4"}


def chosen(root, **options):
    (study,) = find_raw_studies(root, **options)
    if study.problem:
        raise InputError(study.problem)
    return {name: series.label for name, series in study.images.items()}


@pytest.mark.parametrize(
    ("description", "times", "expected", "contrast"),
    [
        ("OAx T1 FLAIR", (1750, 24, 720), "T1", None),
        ("OAx T1 FLAIR+C", (1750, 24, 720), "T1", True),
        ("t1_tirm_tra_dark-fluid", (2000, 9, 860), "T1", None),
        ("t2_tirm_tra_dark-fluid", (9000, 81, 2500), "FLAIR", None),
        ("t1_mprage_sag_p2_KM", (1900, 2.5, 900), "T1", True),
        ("AX T1 PRE GAD", (600, 12, None), "T1", False),
        ("AX T1 POST", (600, 12, None), "T1", True),
        ("T1 non-contrast", (600, 12, None), "T1", False),
        ("sT1W_3D_TFE Gd", (8, 3.7, None), "T1", True),
        ("FLAIR_longTR", (11000, 125, None), "FLAIR", None),
        ("OAx T2 PROPELLER", (5000, 110, 0), "T2", None),
        ("T2", (9000, 120, 2200), "FLAIR", None),
        ("T1 but mistyped", (4000, 100, None), "T2", None),
        ("pd+t2_tse_tra", (3000, 14, None), None, None),
        ("AX T1 +C PRE-OP NAV", (600, 12, None), "T1", True),
        ("T1 HeadCoil post chemo", (600, 12, None), "T1", None),
        ("T1 pre and post", (600, 12, None), "T1", None),
        *(
            (f"T1 {words}", (600, 12, None), "T1", False)
            for words in (
                *("C-", "-C", "non-enhanced", "vor KM", "senza mdc", "-GAD", "Gd-", "(-C)", "(-)C", "Gd(-)", "s/c"),
                *("before contrast", "w/out contrast", "zonder contrast", "prereg"),
                *("pré gado", "o. KM", "sans injection", "non - enhanced", "sans inj. gado", "ohne Kontrastmittel"),
            )
        ),
        *((name, (600, 12, None), "T1", True) for name in ("T1-Gd", "T1 FS C", "T1c", "AX T1 POST PERFUSION")),
        *((name, (600, 12, None), "T1", True) for name in ("AX T1 W/C", "T1 C/C", "T1(C)", "T1+C spine")),
        *((name, (600, 12, None), "T1", None) for name in ("AX T1-C", "T1 C-SPINE", "3DT1", "Ax FSPGR 3D ASSET")),
        ("T1wCE", (None, None, None), "T1", True),
        ("T1w", (None, None, None), "T1", None),
        ("T1 cor", (None, None, None), "T1", None),
        ("T2w", (None, None, None), "T2", None),
    ],
)
def test_weighting_and_contrast(add_series, tmp_path, description, times, expected, contrast):
    add_series(
        SpecificCharacterSet="ISO_IR 192",
        SeriesDescription=description,
        **dict(zip(("RepetitionTime", "EchoTime", "InversionTime"), times, strict=True)),
    )
    (series,) = find_series(tmp_path)
    assert (is_anatomical(series), weighting(series), described_contrast(series)) == (True, expected, contrast)


def test_other_series_and_files_are_skipped(four_series, add_series):
    add_series("T1", SeriesNumber=1, SeriesDescription="localizer")
    add_series("T1", SeriesNumber=10, shape=(8, 6, 3))
    add_series("T2", SeriesNumber=11, SeriesDescription="ep2d_diff_b1000")
    add_series("T2", SeriesNumber=12, SeriesDescription="", ScanningSequence="EP")
    add_series("T1c", SeriesNumber=13, ImageType=["DERIVED", "SECONDARY", "MPR"])
    add_series("T1", SeriesNumber=14, SeriesDescription="t2_fl2d_tra", ScanningSequence="GR", EchoTime=20)
    add_series("T2", SeriesNumber=15, Modality="CT", PatientID="another")
    add_series("T1", SeriesNumber=16, SeriesDescription="ASSET Cal")
    add_series("T1", SeriesNumber=17, SeriesDescription="Ax ASSET")
    (four_series / "._notes.zip").write_bytes(b"Finder's")
    (four_series / "notes.txt").write_text("not an image")
    (four_series / "DICOMDIR").write_bytes(bytes(128) + b"DICM")
    shutil.copytree(four_series, four_series / "exported twice")
    assert chosen(four_series) == USUAL


def test_a_zip_gives_the_same_study_as_its_folder(four_series, tmp_path):
    archive = shutil.make_archive(tmp_path / "study", "zip", four_series)
    (zipped,), (unpacked,) = find_raw_studies(archive), find_raw_studies(four_series)
    assert (zipped.case, zipped.inputs()) == (unpacked.case, unpacked.inputs())
    (tmp_path / "study.zip").write_bytes((tmp_path / "study.zip").read_bytes()[:5000])
    with pytest.raises(InputError, match="damaged or encrypted archive"):
        find_raw_studies(archive)


def test_an_export_in_which_all_is_derived(add_series, tmp_path):
    for name in PROTOCOL:
        add_series(name, ImageType=["DERIVED", "SECONDARY"])
    assert chosen(tmp_path) == USUAL


@pytest.mark.parametrize("times", [{}, {"EchoTime": None, "RepetitionTime": None, "InversionTime": None}])
def test_registered_copies_serve_beside_an_original_and_maps_do_not(add_series, tmp_path, times):
    derived = {"ImageType": ["DERIVED", "SECONDARY"], **times}
    add_series("T1c", SeriesDescription="T1post")
    for name, description in (("T1", "T1prereg"), ("T2", "T2reg"), ("FLAIR", "FLAIRreg")):
        add_series(name, SeriesDescription=description, **derived)
    for number, description in enumerate(("dT1", "MaskTumor", "sRCBVreg", "nCBFreg", "T1 MPR"), 30):
        add_series("T1", SeriesNumber=number, SeriesDescription=description, **derived)
    assert chosen(tmp_path) == USUAL
    assert not find_raw_studies(tmp_path)[0].review_reasons


def test_a_minus_alone_does_not_overrule_the_agents_tag(add_series, tmp_path):
    add_series("T1c", SeriesNumber=5, SeriesDescription="AX T1 -GADO")
    add_series("T1c", SeriesDescription="COR T1 +C")
    assert "names a contrast agent" in find_raw_studies(tmp_path, "T1,T1c")[0].review_reasons[0]


def test_the_reformat_of_a_named_series_is_no_other_sequence(add_series, tmp_path):
    add_series("T1c")
    add_series("T1", SeriesDescription="MPR cor", ImageType=["DERIVED", "SECONDARY"])
    with pytest.raises(InputError, match="no series looks like T1 "):
        chosen(tmp_path, sequences="T1,T1c", series="T1c=7")


def test_the_short_echo_and_the_water_image_of_one_t1_series(add_series, tmp_path):
    for echo in (7, 2):
        add_series("T1", "echoes", SeriesInstanceUID="2.25.3", EchoTime=echo)
    for kind in ("F", "IP", "OP", "W"):
        add_series("T1c", "dixon", SeriesInstanceUID="2.25.3", ImageType=["DERIVED", "PRIMARY", kind])
    assert chosen(tmp_path / "echoes", sequences="T1") == {"T1": "2a"}
    assert chosen(tmp_path / "dixon", sequences="T1c") == {"T1c": "7d"}


def test_an_uncorrected_copy_is_no_series_before_contrast(add_series, tmp_path):
    add_series("T1c", SeriesNumber=6, SeriesDescription="t1_se_tra_ND")
    add_series("T1c")
    assert chosen(tmp_path, sequences="available") == {"T1c": "7"}


def test_a_slab_is_no_available_sequence_and_marks_the_study(add_series, tmp_path):
    add_series("T1c", shape=(130, 100, 24))
    add_series("T2", shape=(130, 100, 12))
    (study,) = find_raw_studies(tmp_path, "available")
    assert list(study.images) == ["T1c"]
    assert study.review_reasons == ('T2 was left out: series 3 "t2 tse tra" (12 axial slices) spans only 60 mm',)
    assert list(chosen(tmp_path, sequences="T1c,T2")) == ["T1c", "T2"]


def test_the_long_echo_of_a_double_echo_series(add_series, tmp_path):
    for echo in (14, 100):
        add_series("T2", SeriesInstanceUID="2.25.3", EchoTime=echo)
    assert chosen(tmp_path, sequences="T2") == {"T2": "3b"}


@pytest.mark.parametrize(
    ("tags", "best", "reason"),
    [
        ({"shape": (8, 6, 120), "slice_mm": 1, "SeriesNumber": 6}, "6", "its slices are thicker"),
        ({"shape": (8, 6, 30), "slice_mm": 1, "SeriesNumber": 9}, "8", "it covers less of the brain"),
        ({"SeriesDescription": "t1_se_tra_ND", "SeriesNumber": 9}, "8", "it has no distortion correction"),
        ({"SeriesNumber": 9}, "9", "it is the earlier one"),
    ],
)
def test_of_two_that_fit_the_rule_takes_one_and_says_why(add_series, tmp_path, tags, best, reason):
    add_series("T1")
    add_series("T1c", SeriesNumber=8, shape=(8, 6, 24))
    add_series("T1c", **{"shape": (8, 6, 24)} | tags)
    (study,) = find_raw_studies(tmp_path, "available")
    assert study.images["T1c"].label == best
    assert study.alternatives["T1c"][0].endswith(reason)


def test_of_three_undescribed_t1_series_the_images_judge_the_first_and_last(add_series, tmp_path):
    for number in (2, 5, 8):
        add_series("T1", SeriesNumber=number, SeriesDescription=None)
    assert chosen(tmp_path, sequences="available") == {"T1": "2", "T1c": "8"}
    add_series("T1", SeriesNumber=6, SeriesDescription=None, ContrastBolusAgent="")
    assert chosen(tmp_path, sequences="available")["T1c"] == "6"
    assert find_raw_studies(tmp_path, "available")[0].contrast_unknown


@pytest.mark.parametrize(
    ("tags", "anatomical"),
    [({}, True), ({"EchoPlanarPulseSequence": "YES"}, False), ({"EchoPulseSequence": "GRADIENT"}, False)],
)
def test_enhanced_echo_planar_and_t2_star_images_are_no_t1(add_series, tmp_path, tags, anatomical):
    merge_as_enhanced(add_series("T1", EchoTime=20, SeriesDescription=None)[0], **tags)
    assert is_anatomical(*find_series(tmp_path)) == anatomical


def test_philips_objects_without_an_image_are_no_lost_slices(add_series, tmp_path):
    card = pydicom.dcmread(add_series("T2")[0][0])
    del card.PixelData, card.ImagePositionPatient
    card.SOPClassUID = card.file_meta.MediaStorageSOPClassUID = pydicom.uid.RawDataStorage
    card.save_as(tmp_path / "dicom/XX_0001")
    assert [study.review_reasons for study in find_raw_studies(tmp_path, "T2")] == [()]


def test_two_that_the_rule_cannot_tell_apart_are_listed_and_a_flag_decides(four_series, add_series):
    add_series("T1c")
    with pytest.raises(InputError, match=r'T1c could be 7a "t1 se tra" .* or 7b .*--series T1c=7a'):
        chosen(four_series)
    assert chosen(four_series, series="t1ce=7b") == USUAL | {"T1c": "7b"}
    for option, message in (("T1c=9", "there is no series 9"), ("T1=2,T1c=2", "its own series"), (8, "as in T1c=7")):
        with pytest.raises(InputError, match=message):
            chosen(four_series, series=option)


def test_a_missing_sequence_names_both_flags(add_series, tmp_path):
    for name in ("T1c", "FLAIR"):
        add_series(name)
    with pytest.raises(InputError, match=r"looks like T1 or T2.*--series T1=NUMBER.*--sequences T1c,FLAIR"):
        chosen(tmp_path)
    assert chosen(tmp_path, sequences="T1c,FLAIR") == {"T1c": "7", "FLAIR": "4"}


@pytest.mark.parametrize(
    ("tags", "mixed"),
    [({"PatientID": "XY", "PatientName": "Other^Person"}, "patients"), ({"StudyDate": "20210304"}, "dates")],
)
def test_mixed_examinations_are_listed_and_never_joined(four_series, add_series, tags, mixed):
    add_series("T2", SeriesNumber=20, **tags)
    with pytest.raises(InputError, match=rf"several {mixed} are mixed: patient 1 on 20200102 has 2 ") as error:
        chosen(four_series, series="T2=20,T1c=7")
    assert not any(word in str(error.value).lower() for word in ("other", "phantomname", "1901"))
    studies = sorted(find_raw_studies(four_series, "available"), key=lambda study: len(study.images))
    assert [len(study.images) for study in studies] == [1, 4]
    assert (studies[0].patient == studies[1].patient) == (mixed == "dates")
    assert chosen(four_series, sequences="T2", case=studies[0].case) == {"T2": "20"}
    assert chosen(four_series, series="T1c=7") == USUAL


@pytest.mark.parametrize("agent", [None, "Gadobutrol"])
def test_tags_that_do_not_tell_contrast_leave_it_to_the_images(add_series, tmp_path, agent):
    for name in PROTOCOL:
        add_series(name, ContrastBolusAgent=agent)
    assert find_raw_studies(tmp_path)[0].contrast_unknown
    with pytest.raises(InputError, match="unclear which of 2 "):
        chosen(tmp_path, sequences="T1c,FLAIR")
    assert chosen(tmp_path, series="T1c=2,T1=7") == USUAL | {"T1": "7", "T1c": "2"}


@pytest.mark.parametrize("agent", [None, "Gadobutrol"])
def test_no_series_is_t1c_by_elimination(add_series, tmp_path, agent):
    add_series("T1", SeriesDescription="AX T1 PRE", ContrastBolusAgent=agent)
    add_series("T1", SeriesNumber=5, SeriesDescription="SAG T1", ContrastBolusAgent=agent)
    with pytest.raises(InputError, match="unclear which of 2 "):
        chosen(tmp_path, sequences="T1c")
    (study,) = find_raw_studies(tmp_path, "available")
    assert (study.images["T1c"].label, study.contrast_unknown) == ("5", True)


def test_a_later_series_is_not_silently_taken_for_one_before_contrast(add_series, tmp_path):
    for folder, agent in (("tagged", "Gadobutrol"), ("untagged", None)):
        add_series("T1c", folder, SeriesDescription="AX T1 +C", ContrastBolusAgent=agent)
        add_series("T1c", folder, SeriesNumber=8, SeriesDescription="t1_mprage_sag", ContrastBolusAgent=agent)
    add_series("T1c", "one tagged", SeriesDescription="AX T1 +C")
    add_series("T1", "one tagged", SeriesNumber=8)
    with pytest.raises(InputError, match="no series looks like T1 "):
        chosen(tmp_path / "tagged", sequences="T1")
    for folder in ("untagged", "one tagged"):
        assert "may have contrast too" in find_raw_studies(tmp_path / folder, "T1,T1c")[0].review_reasons[0]


def test_two_studies_without_dates_are_not_joined_and_with_one_date_are_marked(add_series, tmp_path):
    for date in ("", "20000101"):
        for uid, name in enumerate(("T1c", "FLAIR")):
            add_series(name, f"on{date}", StudyDate=date, StudyInstanceUID=f"2.25.{uid}")
    assert len(find_raw_studies(tmp_path / "on", "available")) == 2
    assert "different visits" in find_raw_studies(tmp_path / "on20000101", "T1c,FLAIR")[0].review_reasons[0]


def test_people_whom_an_anonymiser_gave_one_name_and_date_are_not_mixed(add_series, tmp_path):
    for uid in ("2.25.1", "2.25.2"):
        for name in ("T1c", "FLAIR"):
            add_series(name, StudyInstanceUID=uid)
    studies = find_raw_studies(tmp_path, "available")
    assert [len({each.first.text("StudyInstanceUID") for each in study.images.values()}) for study in studies] == [1, 1]


def test_places_without_an_mr_series_are_failures_that_name_no_one(four_series, add_series, tmp_path):
    add_series("T2", "Ann_ct", Modality="CT", StudyInstanceUID="2.25.9")
    (tmp_path / "Bob.zip").write_bytes(b"cut short")
    (tmp_path / "Cy").symlink_to(tmp_path / "nowhere")
    good, *failures = find_raw_studies(tmp_path)
    assert (good.problem, [study.case for study in failures]) == (None, ["entry-1", "entry-2", "entry-3"])
    for study, seen, name in zip(failures, ("CT DICOM", "archive", "dangling"), ("Ann", "Bob", "Cy"), strict=True):
        assert seen in study.problem and name not in study.problem


def test_case_takes_a_study_of_image_files_from_a_tree_that_holds_dicom_too(four_series, tmp_path):
    write_study(tmp_path / "p1")
    assert find_raw_studies(tmp_path, case="p1")[0].images["T1"].name == "p1_t1.nii.gz"
    assert chosen(tmp_path, case="new") == USUAL


def test_a_lost_outer_slice_is_marked(add_series, tmp_path):
    last = add_series("T2")[0][-1]
    last.write_bytes(last.read_bytes().replace(b"\x20\x00\x37\x00DS", b"\x20\x00\x35\x00DS"))
    assert "may be incomplete" in find_raw_studies(tmp_path, "T2")[0].review_reasons[0]


@pytest.mark.parametrize(
    "typed", ["MUELLER", "José", "LiWei", "李伟", "Иванов", "AB12345", "19010203", "3.2.1901", "t2Li", "Cece"]
)
def test_only_known_words_of_a_description_are_repeated(add_series, tmp_path, typed):
    add_series("T2", SeriesDescription=f"AXT2_tse {typed} +C", SpecificCharacterSet="ISO_IR 192")
    assert find_series(tmp_path)[0].summary == '3 "AXT2 tse +C" (12 axial slices)'


def test_another_kind_of_archive_is_refused_without_its_name(tmp_path):
    (tmp_path / "Phantomname.tar.gz").write_bytes(bytes(range(256)))
    with pytest.raises(InputError, match=r"^that file holds no MR series in DICOM; give a folder or a zip[a-z, ]*$"):
        chosen(tmp_path / "Phantomname.tar.gz")


def test_a_list_of_studies_goes_on_past_a_bad_one(four_series, tmp_path):
    (tmp_path / "list.csv").write_text("Case;DICOM;Series\na;dicom;\nb;nowhere;\nc;dicom;T2=4 FLAIR=3\n")
    first, second, third = find_raw_studies(tmp_path / "list.csv")
    assert (first.case, first.images["T2"].label, third.images["T2"].label) == ("a", "3", "4")
    assert "cannot list the folder" in second.problem


def test_an_inversion_recovery_without_its_time_is_no_t2(four_series, add_series):
    add_series("T2", SeriesNumber=20, SeriesDescription="", ScanningSequence=["SE", "IR"])
    assert chosen(four_series) == USUAL


def test_a_later_series_with_an_empty_contrast_tag_does_not_displace_the_plain_t1(add_series, tmp_path):
    add_series("T1", SeriesNumber=3, SeriesDescription="AX T1 PRE")
    add_series("T1", SeriesNumber=9, SeriesDescription="3D SPGR", ContrastBolusAgent="")
    (study,) = find_raw_studies(tmp_path, sequences="available")
    assert (chosen(tmp_path, sequences="available"), study.contrast_unknown) == ({"T1": "3", "T1c": "9"}, True)


def test_image_files_in_a_zip_are_not_dropped(four_series, tmp_path_factory):
    write_study(four_series / "other")
    archive = shutil.make_archive(str(tmp_path_factory.mktemp("zip") / "tree"), "zip", four_series)
    good, failed = find_raw_studies(archive)
    assert (good.problem, "unpack it" in failed.problem) == (None, True)


def test_a_stray_file_beside_dicom_does_not_show_the_folders_name(four_series, tmp_path_factory):
    patient = shutil.copytree(four_series, tmp_path_factory.mktemp("tree") / "Synthetic_Name" / "dicom").parent
    (patient / "viewer").mkdir(), (patient / "viewer" / "a.img").write_bytes(bytes(400))
    _, failed = find_raw_studies(patient.parent)
    assert "Synthetic_Name" not in failed.case + failed.problem


def test_a_lone_t1_with_an_empty_contrast_tag_is_t1c_unless_every_series_has_one(add_series, tmp_path):
    for folder, flairs_tag in (("only there", None), ("everywhere", "")):
        add_series("T1c", folder, ContrastBolusAgent="")
        add_series("FLAIR", folder, ContrastBolusAgent=flairs_tag)
    assert chosen(tmp_path / "only there", sequences="available") == {"T1c": "7", "FLAIR": "4"}
    assert chosen(tmp_path / "everywhere", sequences="available") == {"T1": "7", "FLAIR": "4"}


@pytest.mark.parametrize("keyword", ["SeriesDescription", "ProtocolName"])
def test_a_text_that_all_series_share_describes_none_of_them(add_series, tmp_path, keyword):
    for name in PROTOCOL:
        add_series(name, **{"SeriesDescription": None, keyword: "BRAIN W/WO CONTRAST + DTI"})
    assert chosen(tmp_path) == USUAL


@pytest.mark.parametrize("scanning", [["GR", "IR"], "GR", ["SE", "IR"]])
def test_an_undescribed_t1_whose_inversion_time_is_private(add_series, tmp_path, scanning):
    add_series("T1c", SeriesDescription=None, RepetitionTime=1900, EchoTime=3, ScanningSequence=scanning)
    assert chosen(tmp_path, sequences="available") == {"T1c": "7"}


@pytest.mark.parametrize(
    "tags",
    [
        {"SeriesDescription": None, "SeriesNumber": 1, "PixelSpacing": [1.625, 1.625]},
        {"SeriesDescription": "AX T1 C-SPINE +C", "SeriesNumber": 12},
        {"SeriesDescription": "t1_vibe_dixon_KM", "SeriesNumber": 12, "ImageType": ["ORIGINAL", "PRIMARY", "FAT"]},
    ],
)
def test_thin_slices_do_not_win_for_a_localiser_the_spine_or_fat(four_series, add_series, tags):
    add_series("T1", shape=(8, 6, 80), slice_mm=1.6, **tags)
    assert chosen(four_series) == USUAL


def test_interleaved_halves_whose_echo_times_differ_are_one_stack(add_series, tmp_path):
    for path in add_series("T2", shape=(8, 6, 24), EchoTime=102.3)[0][::2]:
        dataset = pydicom.dcmread(path)
        dataset.EchoTime = 103.1
        dataset.save_as(path)
    assert [len(series.slices) for series in find_series(tmp_path)] == [24]


def test_an_absent_sequence_is_named_and_a_skipped_t1c_marks_the_study(add_series, tmp_path):
    add_series("FLAIR")
    add_series("T1c", SeriesDescription="AX T1 +C hemo protocol")
    (study,) = find_raw_studies(tmp_path, "available")
    assert list(study.describe_choice())[-1].startswith('no series looks like T1 or T1c or T2; unused are 7 "AX T1')
    assert study.review_reasons[0].endswith("--series T1c=7")


@pytest.mark.parametrize("kept_bytes", [140, 800])
def test_a_series_that_is_damaged_throughout_is_an_error_beside_its_study(add_series, tmp_path, kept_bytes):
    add_series("FLAIR")
    for path in add_series("T1c")[0]:
        path.write_bytes(path.read_bytes()[:kept_bytes])
    study, failure = find_raw_studies(tmp_path, "available")
    assert (list(study.images), "files are damaged" in failure.problem) == (["FLAIR"], True)


@pytest.mark.parametrize(("identifier", "patients"), [("AB12345", 1), ("ANON", 2), ("0000", 2), ("", 2)])
def test_two_spellings_of_a_name_are_one_patient_if_the_id_is_a_real_one(add_series, tmp_path, identifier, patients):
    for number, name in enumerate(("Müller^Jo", "MUELLER^JOHANN"), start=1):
        visit = {"StudyDate": f"2020010{number}", "StudyInstanceUID": f"2.25.{number}"}
        add_series("T2", PatientID=identifier, PatientName=name, SpecificCharacterSet="ISO_IR 192", **visit)
    first, second = find_raw_studies(tmp_path, "T2")
    assert len({first.patient, second.patient}) == patients
    assert (abs(first.day - second.day) == 1) == (patients == 1)


def test_a_pseudonym_stays_that_of_earlier_releases_when_a_later_visit_spells_the_name_otherwise(add_series, tmp_path):
    add_series("T2", StudyDate="20200101", StudyInstanceUID="2.25.1")
    add_series("T2", StudyDate="20210101", StudyInstanceUID="2.25.2", PatientName="Another^Spelling")
    assert [study.patient for study in find_raw_studies(tmp_path, "T2")] == ["patient-82a80aa390"] * 2


def test_series_of_one_id_and_day_but_two_names_are_marked(add_series, tmp_path):
    add_series("T1c")
    add_series("FLAIR", PatientName="Other^Person")
    assert "different people" in find_raw_studies(tmp_path, "available")[0].review_reasons[0]


def test_a_summary_keeps_a_denial_whose_word_it_leaves_out(add_series, tmp_path):
    add_series("T1", SeriesDescription="T1 sans gado")
    assert find_series(tmp_path)[0].summary == '2 "T1 gado" (12 axial slices, without contrast)'
