"""Finding the four series by their tags."""

import shutil

import pytest

from benchmarks.dicom_studies import PROTOCOL
from custom_nets import InputError
from custom_nets.clinical.dicom.series import find_series
from custom_nets.clinical.dicom.weighting import described_contrast, is_anatomical, weighting
from custom_nets.clinical.discovery import find_raw_studies

USUAL = {"T1": "2", "T1c": "7", "T2": "3", "FLAIR": "4"}


def chosen(root, **options):
    (study,) = find_raw_studies(root, **options)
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
        SeriesDescription=description, **dict(zip(("RepetitionTime", "EchoTime", "InversionTime"), times, strict=True))
    )
    (series,) = find_series(tmp_path)
    assert (is_anatomical(series), weighting(series), described_contrast(series)) == (True, expected, contrast)


def test_other_series_and_files_are_passed_over(four_series, add_series):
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


def test_contrast_that_nothing_confirms_is_marked(add_series, tmp_path):
    add_series("T1c", SeriesDescription="T1 post", ContrastBolusAgent=None)
    assert "only its description" in find_raw_studies(tmp_path, "T1c")[0].review_reasons[0]
    assert not find_raw_studies(tmp_path, "T1c", series="T1c=7")[0].review_reasons


def test_a_minus_alone_does_not_overrule_the_agents_tag(add_series, tmp_path):
    add_series("T1c", SeriesNumber=5, SeriesDescription="AX T1 -GADO")
    add_series("T1c", SeriesDescription="COR T1 +C")
    assert "names a contrast agent" in find_raw_studies(tmp_path, "T1,T1c")[0].review_reasons[0]


def test_the_reformat_of_a_named_series_is_no_other_sequence(add_series, tmp_path):
    add_series("T1c")
    add_series("T1", SeriesDescription="MPR cor", ImageType=["DERIVED", "SECONDARY"])
    with pytest.raises(InputError, match="no series looks like T1 "):
        chosen(tmp_path, sequences="T1,T1c", series="T1c=7")


def test_the_long_echo_of_a_double_echo_series(add_series, tmp_path):
    for echo in (14, 100):
        add_series("T2", SeriesInstanceUID="2.25.3", EchoTime=echo)
    assert chosen(tmp_path, sequences="T2") == {"T2": "3b"}


def test_two_that_fit_are_listed_and_a_flag_decides(four_series, add_series):
    add_series("T1c", SeriesNumber=8, SeriesDescription="t1 again")
    with pytest.raises(InputError, match=r'T1c could be 7 "t1_se_tra" .* or 8 "t1 again" .*--series T1c=7'):
        chosen(four_series)
    assert chosen(four_series, series="t1ce=8") == USUAL | {"T1c": "8"}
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
    for series in (None, "T2=20,T1c=7"):
        with pytest.raises(InputError, match=rf"several {mixed} are mixed: patient 1 on 20200102 has 2 ") as error:
            chosen(four_series, series=series)
        assert not any(word in str(error.value).lower() for word in ("other", "phantomname", "1901"))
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
    with pytest.raises(InputError, match="no series looks like T1c"):
        chosen(tmp_path, sequences="T1c")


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
    with pytest.raises(InputError, match="several dates are mixed"):
        chosen(tmp_path / "on", sequences="T1c,FLAIR")
    assert "different visits" in find_raw_studies(tmp_path / "on20000101", "T1c,FLAIR")[0].review_reasons[0]


def test_a_lost_outer_slice_is_marked(add_series, tmp_path):
    last = add_series("T2")[0][-1]
    last.write_bytes(last.read_bytes().replace(b"\x20\x00\x37\x00DS", b"\x20\x00\x35\x00DS"))
    assert "may be incomplete" in find_raw_studies(tmp_path, "T2")[0].review_reasons[0]


@pytest.mark.parametrize(
    "typed", ["MUELLER", "muller", "José", "19010203", "3.2.1901", "2/3/01", "1901_02_03", "03 02 1901", "03FEB1901"]
)
def test_a_description_loses_the_patients_name_and_birth_date(add_series, tmp_path, typed):
    add_series(
        "T2", SeriesDescription=f"t2_tse {typed}", PatientName="Müller^José^T", SpecificCharacterSet="ISO_IR 192"
    )
    assert find_series(tmp_path)[0].summary == '3 "t2_tse *" (12 axial slices)'


def test_another_kind_of_archive_is_refused_without_its_name(tmp_path):
    (tmp_path / "Phantomname.tar.gz").write_bytes(bytes(range(256)))
    with pytest.raises(InputError, match=r"^that file holds no MR series in DICOM; give a folder or a zip[a-z, ]*$"):
        chosen(tmp_path / "Phantomname.tar.gz")


def test_a_list_of_studies_goes_on_past_a_bad_one(four_series, tmp_path):
    (tmp_path / "list.csv").write_text("Case;DICOM;Series\na;dicom;\nb;nowhere;\nc;dicom;T2=4 FLAIR=3\n")
    first, second, third = find_raw_studies(tmp_path / "list.csv")
    assert (first.case, first.images["T2"].label, third.images["T2"].label) == ("a", "3", "4")
    assert "cannot read the study's files" in second.problem
