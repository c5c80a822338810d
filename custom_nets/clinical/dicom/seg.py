"""A DICOM Segmentation of a series. Unlike our other files it names the patient, as an archive needs it to."""

import copy
import io
from contextlib import suppress
from pathlib import Path

import highdicom as hd
import numpy as np
from pydicom import DataElement, Dataset, config
from pydicom.datadict import dictionary_VR
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.uid import MRImageStorage, generate_uid
from pydicom.valuerep import validate_value

from custom_nets.clinical.dicom.series import Series, Slice
from custom_nets.clinical.dicom.tags import tag_texts
from custom_nets.clinical.dicom.volumes import series_grid
from custom_nets.core.errors import InputError
from custom_nets.core.version import __version__
from custom_nets.core.writing import replacing

# Segment n is the tissue that lies in exactly n regions. The colours are the report's.
_TISSUES = (
    ("Oedema", codes.SCT.Edema, (86, 180, 233)),
    ("Necrotic or non-enhancing core", codes.SCT.Necrosis, (213, 94, 0)),
    ("Enhancing tumour", Code("C113842", "NCIt", "Enhancing Lesion"), (240, 228, 66)),
)
# The standard requires these, if only as empty.
_IDENTITY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID", "StudyDate"),
    *("StudyTime", "ReferringPhysicianName", "PositionReferenceIndicator"),
)
_OPTIONAL_IDENTITY = ("IssuerOfPatientID", "StudyDescription", "PatientIdentityRemoved", "DeidentificationMethod")
_SERIES_NUMBER_OFFSET = 9000


def write_seg(path: Path, regions: np.ndarray, series: Series, review: bool, corrected: bool = False) -> None:
    """
    Args:
        regions: nested and boolean (n, x, y, z) on the series' grid. Without T1c there is no enhancing one.
        review: whether the study is marked for review, which the series' description then says.
    """
    try:
        original = series.first.file.dataset()
        sources = _single_frames(series, original)
        segmentation = hd.seg.Segmentation(
            sources,
            regions.sum(axis=0, dtype=np.uint8).T,
            hd.seg.SegmentationTypeValues.BINARY,
            [_segment(number, corrected, *tissue) for number, tissue in enumerate(_TISSUES[: len(regions)], start=1)],
            series_instance_uid=generate_uid(None),
            series_number=_SERIES_NUMBER_OFFSET + int(series.number) % 1000,
            sop_instance_uid=generate_uid(None),
            instance_number=1,
            manufacturer="gliomaseg",
            manufacturer_model_name="gliomaseg",
            software_versions=__version__,
            device_serial_number="none",
            series_description="Glioma, for research" + ", corrected" * corrected + ": REVIEW" * review,
            content_label="GLIOMA",
            content_description=f"Made by a model{' and corrected' * corrected}; not a medical device",
        )
        _refer_to(
            segmentation, {source.SOPInstanceUID: each for source, each in zip(sources, series.slices, strict=True)}
        )
        _copy_identity(segmentation, original)
        segmentation.save_as(content := io.BytesIO())
    except Exception as error:
        # Not its message, which may quote the patient's tags.
        reason = type(error).__name__
        raise InputError(f"the tags of {series.name} allow no DICOM SEG ({reason}); use the NIfTI labels") from None
    with replacing(path) as file:
        file.write(content.getbuffer())


def _segment(
    number: int, corrected: bool, label: str, code: Code, colour: tuple[int, int, int]
) -> hd.seg.SegmentDescription:
    return hd.seg.SegmentDescription(
        number,
        label,
        codes.SCT.MorphologicallyAbnormalStructure,
        code,
        "SEMIAUTOMATIC" if corrected else "AUTOMATIC",
        hd.AlgorithmIdentificationSequence("gliomaseg", codes.DCM.ArtificialIntelligence, __version__),
        anatomic_regions=[codes.SCT.Brain],
        display_color=hd.color.CIELabColor.from_rgb(*colour),
    )


def _single_frames(series: Series, original: Dataset) -> list[Dataset]:
    """A stand-in for each slice, as a classic image of no patient.

    Highdicom takes no enhanced image with two stacks or with its geometry in each frame, and its warnings quote names.
    """
    first, spacing = series.first, round(float(series_grid(series).spacing[2]), 6)
    tags = tag_texts(original, ("StudyInstanceUID", "FrameOfReferenceUID", "LossyImageCompression"))
    common: dict = {
        **dict.fromkeys(_IDENTITY, ""),
        **{
            keyword: tags.get(keyword) or generate_uid(entropy_srcs=[keyword, first.text("SeriesInstanceUID")])
            for keyword in ("StudyInstanceUID", "FrameOfReferenceUID")
        },
        **{
            keyword: first.numbers(keyword).round(8).tolist() for keyword in ("ImageOrientationPatient", "PixelSpacing")
        },
        **{keyword: int(first.number(keyword)) for keyword in ("Rows", "Columns")},
        "SeriesInstanceUID": first.text("SeriesInstanceUID"),
        "SOPClassUID": MRImageStorage,
        "LossyImageCompression": tags.get("LossyImageCompression") or "00",
        # Readers build the volume from these, and a gap between slices is no gap in the tumour.
        "SliceThickness": spacing,
        "SpacingBetweenSlices": spacing,
    }
    sources = [Dataset() for _ in series.slices]
    for source, each in zip(sources, series.slices, strict=True):
        position = each.numbers("ImagePositionPatient").round(8).tolist()
        source.update(common)
        source.SOPInstanceUID, source.ImagePositionPatient = generate_uid(None), position
    return sources


def _refer_to(segmentation: Dataset, slices: dict[str, Slice]) -> None:
    """Points each reference to a stand-in at the real image and, in an enhanced one, at its frame."""

    def redirect(item: Dataset, with_frame: bool) -> Dataset:
        real, item = slices[item.ReferencedSOPInstanceUID], copy.deepcopy(item)
        item.ReferencedSOPClassUID, item.ReferencedSOPInstanceUID = map(real.text, ("SOPClassUID", "SOPInstanceUID"))
        if with_frame and item.ReferencedSOPClassUID != MRImageStorage:
            item.ReferencedFrameNumber = real.frame + 1
        return item

    def each_image_once(items: list[Dataset]) -> list[Dataset]:
        return list({each.ReferencedSOPInstanceUID: each for each in (redirect(i, False) for i in items)}.values())

    for groups in segmentation.PerFrameFunctionalGroupsSequence:
        groups.DerivationImageSequence = copy.deepcopy(groups.DerivationImageSequence)
        for derivation in groups.DerivationImageSequence:
            derivation.SourceImageSequence = [redirect(item, True) for item in derivation.SourceImageSequence]
    segmentation.SourceImageSequence = each_image_once(segmentation.SourceImageSequence)
    for series in segmentation.ReferencedSeriesSequence:
        series.ReferencedInstanceSequence = each_image_once(series.ReferencedInstanceSequence)


def _copy_identity(segmentation: Dataset, original: Dataset) -> None:
    """Dates, times and sexes that an anonymiser has made invalid stay empty."""
    segmentation.SpecificCharacterSet = "ISO_IR 192"
    for keyword, text in tag_texts(original, _IDENTITY + _OPTIONAL_IDENTITY).items():
        kind = dictionary_VR(keyword)
        with suppress(ValueError):
            if kind in ("DA", "TM"):
                validate_value(kind, text, config.RAISE)
            if keyword != "PatientSex" or text in ("M", "F", "O"):
                segmentation.add(DataElement(keyword, kind, text, validation_mode=config.IGNORE))
