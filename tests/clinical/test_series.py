"""A series' voxels and geometry in, and a DICOM SEG out."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import gdcm
import highdicom as hd
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from nibabel.affines import apply_affine

from benchmarks.dicom_studies import merge_as_enhanced
from custom_nets import InputError
from custom_nets.clinical.dicom.seg import write_seg
from custom_nets.clinical.dicom.volumes import read_volume
from custom_nets.studies.reading.frame import regrid, reorder
from custom_nets.studies.reading.images import LPS_TO_RAS, Grid, read_image
from tests.clinical.conftest import find_series
from tests.support import ROOT, run


def only_volume(folder):
    (series,) = find_series(folder)
    return read_volume(series)


def rewrite(paths, change):
    for path in paths:
        dataset = pydicom.dcmread(path)
        change(dataset)
        dataset.save_as(path)


def test_voxels_lie_where_a_second_library_puts_them(add_series, tmp_path):
    _, voxels, affine = add_series("T2", RescaleSlope=2, RescaleIntercept=-5)
    volume = only_volume(tmp_path)
    np.testing.assert_array_equal(volume.voxels, voxels * 2 - 5)
    np.testing.assert_allclose(volume.grid.affine, affine, atol=2e-3)
    sitk.WriteImage(
        sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(tmp_path / "dicom")), tmp_path / "itk.mha"
    )
    (theirs,), grid = read_image(tmp_path / "itk.mha")
    np.testing.assert_array_equal(reorder(theirs, grid, volume.grid), volume.voxels)


@pytest.mark.parametrize("syntax", [pydicom.uid.RLELossless, pydicom.uid.JPEGLSLossless])
def test_compressed_pixels(add_series, tmp_path, syntax):
    paths, voxels, _ = add_series("T2", shape=(32, 32, 10))
    rewrite(paths, lambda dataset: dataset.compress(syntax))
    np.testing.assert_array_equal(only_volume(tmp_path).voxels, voxels)


def test_lossless_jpeg_as_archives_store_it(add_series, tmp_path):
    paths, voxels, _ = add_series("T2", shape=(32, 32, 10))
    for path in paths:
        reader, change, writer = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax(), gdcm.ImageWriter()
        reader.SetFileName(str(path))
        assert reader.Read()
        change.SetTransferSyntax(gdcm.TransferSyntax(gdcm.TransferSyntax.JPEGLosslessProcess14_1))
        change.SetInput(reader.GetImage())
        assert change.Change()
        writer.SetFileName(str(path))
        writer.SetFile(reader.GetFile())
        writer.SetImage(change.GetOutput())
        assert writer.Write()
    assert pydicom.dcmread(paths[0]).file_meta.TransferSyntaxUID == pydicom.uid.JPEGLosslessSV1
    np.testing.assert_array_equal(only_volume(tmp_path).voxels, voxels)


def test_old_files_without_a_preamble(add_series, tmp_path):
    paths, voxels, _ = add_series("T2")
    for path in paths:
        bare = pydicom.Dataset(pydicom.dcmread(path))
        bare.save_as(path, implicit_vr=True)
        assert b"DICM" not in path.read_bytes()
    np.testing.assert_array_equal(only_volume(tmp_path).voxels, voxels)


def as_one_enhanced_file(paths):
    merged = hd.legacy.LegacyConvertedEnhancedMRImage(
        [pydicom.dcmread(path) for path in paths], hd.UID(), 3, hd.UID(), 1
    )
    for path in paths:
        path.unlink()
    merged.save_as(paths[0])


def test_an_enhanced_multi_frame_image(add_series, tmp_path):
    paths, voxels, affine = add_series("T2")
    as_one_enhanced_file(paths)
    volume = only_volume(tmp_path)
    np.testing.assert_array_equal(volume.voxels, voxels)
    np.testing.assert_allclose(volume.grid.affine, affine, atol=2e-3)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda paths: paths[1].unlink(), "unevenly spaced"),
        (lambda paths: paths[5].unlink(), "unevenly spaced"),
        (lambda paths: paths[5].write_bytes(paths[5].read_bytes()[:-40]), "pixels of series 3 are damaged"),
        (
            lambda paths: rewrite(paths[:1], lambda each: setattr(each, "PixelSpacing", [2, 2])),
            "differ in PixelSpacing",
        ),
        (lambda paths: rewrite(paths, lambda each: setattr(each, "ImagePositionPatient", [0, 0, 0])), "not one stack"),
        (lambda paths: rewrite(paths, lambda each: each.update({"Rows": 60000, "Columns": 60000})), "the limit is"),
    ],
)
def test_a_damaged_series_is_refused(add_series, tmp_path, damage, message):
    damage(add_series("T2")[0])
    with pytest.raises(InputError, match=message):
        only_volume(tmp_path)


ANONYMISED = dict.fromkeys(
    ("PatientName", "PatientBirthDate", "StudyDate", "StudyID", "FrameOfReferenceUID", "SliceThickness")
)


def untidy(dataset):
    dataset.ImageOrientationPatient[4] = round(dataset.ImageOrientationPatient[4] + 1e-6 * dataset.InstanceNumber, 6)
    dataset.update({"PatientBirthDate": "00000000", "StudyTime": "12:00:00", "FrameOfReferenceUID": hd.UID()})


@pytest.fixture(params=["classic", "anonymised", "untidy", "enhanced", "per frame", "two stacks"])
def written(request, add_series, tmp_path):
    paths, voxels, affine = add_series(
        "T1c", shape=(13, 9, 12), **(ANONYMISED if request.param == "anonymised" else {})
    )
    if request.param == "untidy":
        rewrite(paths, untidy)
    if request.param == "enhanced":
        as_one_enhanced_file(paths)
    if request.param == "per frame":
        merge_as_enhanced(paths)
    if request.param == "two stacks":
        merge_as_enhanced(add_series("T1c", shape=(13, 9, 12), slice_mm=7)[0], paths[::-1])
    series, depth = find_series(tmp_path)[-1], (voxels % 4).astype(np.uint8)
    depth[:, :, 4] = 0
    write_seg(tmp_path / "seg.dcm", np.stack([depth > level for level in range(3)]), series, review=False)
    return tmp_path / "seg.dcm", depth, affine, series


def test_a_seg_has_each_voxel_in_its_place_and_names_its_source(written):
    path, depth, affine, series = written
    seg, restored = pydicom.dcmread(path), np.zeros_like(depth)
    for pixels, groups in zip(seg.pixel_array, seg.PerFrameFunctionalGroupsSequence, strict=True):
        corner = apply_affine(np.linalg.inv(affine) @ LPS_TO_RAS, groups.PlanePositionSequence[0].ImagePositionPatient)
        index, (source,) = round(corner[2]), groups.DerivationImageSequence[0].SourceImageSequence
        np.testing.assert_allclose(corner, [0, 0, index], atol=0.01)
        assert source.ReferencedSOPInstanceUID == series.slices[index].text("SOPInstanceUID")
        assert source.get("ReferencedFrameNumber", 1) == series.slices[index].frame + 1
        restored[:, :, index] += pixels.T * groups.SegmentIdentificationSequence[0].ReferencedSegmentNumber
    np.testing.assert_array_equal(restored, depth)
    codes = [segment.SegmentedPropertyTypeCodeSequence[0].CodeValue for segment in seg.SegmentSequence]
    assert codes == ["79654002", "6574001", "C113842"]


def test_gdcm_reads_the_same_voxels(written):
    """It shares no code with pydicom, through which the SEG is written."""
    path, depth, affine, _ = written
    reader, restored = gdcm.ImageReader(), np.zeros_like(depth)
    reader.SetFileName(str(path))
    assert reader.Read()
    image, dataset = reader.GetImage(), reader.GetFile().GetDataSet()
    columns, rows, count = image.GetDimensions()
    packed = np.frombuffer(image.GetBuffer().encode("utf-8", "surrogateescape"), np.uint8)
    frames = np.unpackbits(packed, count=count * rows * columns, bitorder="little").reshape(count, rows, columns)

    def item(parent, tag, number=1):
        return parent.GetDataElement(gdcm.Tag(*tag)).GetValueAsSQ().GetItem(number).GetNestedDataSet()

    def value(parent, tag):
        return parent.GetDataElement(gdcm.Tag(*tag)).GetByteValue().GetBuffer().encode("utf-8", "surrogateescape")

    for number, pixels in enumerate(frames, 1):
        groups = item(dataset, (0x5200, 0x9230), number)
        position = list(map(float, value(item(groups, (0x20, 0x9113)), (0x20, 0x32)).split(b"\\")))
        segment = int.from_bytes(value(item(groups, (0x62, 0x0A)), (0x62, 0x0B)), "little")
        restored[:, :, round(apply_affine(np.linalg.inv(affine) @ LPS_TO_RAS, position)[2])] += pixels.T * segment
    np.testing.assert_array_equal(restored, depth)


@pytest.mark.skipif(not shutil.which("dciodvfy"), reason="dicom3tools is not installed")
def test_a_seg_conforms_to_the_standard(written):
    verdict = run(["dciodvfy", written[0]]).stderr
    assert "Segmentation" in verdict
    assert "Error" not in verdict


def test_dcmqi_reads_the_same_voxels(written, tmp_path):
    path, depth, affine, _ = written
    converter = Path(sys.executable).with_name("segimage2itkimage")
    done = run([converter, "--inputDICOM", path, "--outputDirectory", tmp_path, "--outputType", "nifti"])
    assert done.returncode == 0, done.stderr
    for number in (1, 2, 3):
        (theirs,), grid = read_image(tmp_path / f"{number}.nii.gz")
        restored = regrid(theirs, grid, Grid.from_affine(depth.shape, affine), order=0)
        np.testing.assert_array_equal(restored > 0, depth == number)


@pytest.mark.skipif(not shutil.which("Orthanc"), reason="orthanc is not installed")
@pytest.mark.parametrize("written", ["classic", "two stacks"], indirect=True)
def test_orthanc_files_a_seg_with_the_study_of_its_source(written, tmp_path):
    """Through its Lua interface, so that it opens no port."""
    (tmp_path / "store.lua").write_text(f"""function Initialize()
        for _, path in ipairs({{"{written[3].first.file.path}", "{written[0]}"}}) do
            local _, answer = pcall(RestApiPost, "/instances", io.open(path, "rb"):read("*a"))
            print("stored " .. tostring(answer):gsub("%s", ""))
        end
    end""")
    settings = {"HttpServerEnabled": False, "DicomServerEnabled": False, "LuaScripts": ["store.lua"]}
    (tmp_path / "orthanc.json").write_text(json.dumps(settings))
    command = ["timeout", "60", "Orthanc", tmp_path / "orthanc.json"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as archive:
        answers = (json.loads(line.partition("says: stored ")[2]) for line in archive.stderr if "says: stored " in line)
        source, seg = next(answers), next(answers)
        archive.terminate()
    assert (seg["Status"], seg["ParentStudy"]) == ("Success", source["ParentStudy"])


def test_a_malformed_name_reaches_the_seg_and_no_warning_or_log(add_series, tmp_path, recwarn, caplog):
    name = "Secret李" * 12
    voxels = add_series("T2", PatientName=name, PatientBirthDate="1901-02-03", SpecificCharacterSet="ISO_IR 192")[1]
    recwarn.clear(), caplog.clear()
    (series,) = find_series(tmp_path)
    read_volume(series)
    write_seg(tmp_path / "seg.dcm", voxels[None] > 2000, series, review=False)
    remarks = caplog.text + " ".join(str(warning.message) for warning in recwarn)
    assert "Secret" not in remarks and "1901" not in remarks
    assert pydicom.dcmread(tmp_path / "seg.dcm").PatientName == name


def store_as(paths, syntax, frame, **tags):
    def change(dataset):
        dataset.update({"PixelData": pydicom.encaps.encapsulate([frame]), **tags})
        dataset["PixelData"].VR, dataset["PixelData"].is_undefined_length = "OB", True
        dataset.file_meta.TransferSyntaxUID = syntax

    rewrite(paths, change)


@pytest.mark.parametrize(
    ("syntax", "name", "signed"),
    [
        (pydicom.uid.HTJ2KLossless, "ramp_htj2k.j2c", False),
        (pydicom.uid.JPEGExtended12Bit, "ramp_12_bit.jpg", False),
        (pydicom.uid.JPEGExtended12Bit, "ramp_12_bit.jpg", True),
    ],
)
def test_frames_that_other_programs_compressed(add_series, tmp_path, capfd, syntax, name, signed):
    """A ramp of 8 by 6 pixels in steps of 80, encoded by OpenJPH and by DCMTK."""
    paths, frame = add_series("T2")[0], (ROOT / "tests/stored/codestreams" / name).read_bytes()
    store_as(paths, syntax, frame, PixelRepresentation=int(signed))
    ramp = 80 * np.arange(48).reshape(6, 8)
    np.testing.assert_allclose(only_volume(tmp_path).voxels[..., 5].T, ramp - 4096 * signed * (ramp >= 2048), atol=1)
    assert not capfd.readouterr().err
    store_as(paths[:1], syntax, frame[:60])
    with pytest.raises(InputError, match="pixels of series 3 are damaged"):
        only_volume(tmp_path)


def test_a_compression_without_a_decoder_is_named(add_series, tmp_path):
    store_as(add_series("T2")[0], pydicom.uid.MPEG2MPML, bytes(100))
    with pytest.raises(InputError, match="stored as MPEG2"):
        only_volume(tmp_path)


def test_a_seg_of_no_tumour(add_series, tmp_path):
    voxels = add_series("T2")[1]
    write_seg(tmp_path / "seg.dcm", np.zeros((2, *voxels.shape), bool), find_series(tmp_path)[0], review=True)
    seg = pydicom.dcmread(tmp_path / "seg.dcm")
    assert (seg.pixel_array.any(), len(seg.SegmentSequence), seg.SeriesDescription[-6:]) == (False, 2, "REVIEW")
