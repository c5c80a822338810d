"""A DICOM Segmentation of a series. Unlike our other files it names the patient, as an archive needs it to."""

import io
from pathlib import Path

import highdicom as hd
import numpy as np
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.uid import generate_uid
from pydicom.valuerep import DA, TM

from custom_nets.clinical.dicom.series import Series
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
# The standard requires these, if only as empty, but anonymisers remove them.
_REQUIRED = (
    "PatientID",
    "PatientName",
    "PatientBirthDate",
    "PatientSex",
    "AccessionNumber",
    "StudyID",
    "StudyDate",
    "StudyTime",
    "PositionReferenceIndicator",
)
_COMMON = ("ImageOrientationPatient", "PixelSpacing", "FrameOfReferenceUID", "StudyInstanceUID")
_SERIES_NUMBER_OFFSET = 9000


def write_seg(path: Path, depth: np.ndarray, series: Series, regions: int, review: bool) -> None:
    """
    Args:
        depth: uint8 on the series' grid: the number of regions that each voxel lies in.
        regions: how many were measured; without T1c there is no enhancing segment.
        review: whether the study is marked for review, which the series' description then says.
    """
    spacing = float(series_grid(series).spacing[2])
    sources = {file: _completed(file.dataset(), series, spacing) for file in series.files}
    first, *others = sources.values()
    for other in others:
        # Scanners round these differently from slice to slice, and highdicom wants them equal.
        other.update({first[keyword].tag: first[keyword] for keyword in _COMMON if keyword in first})
    counts = [int(source.get("NumberOfFrames") or 1) for source in sources.values()]
    starts = dict(zip(sources, np.cumsum([0, *counts]), strict=False))
    frames = np.zeros((sum(counts), *depth.shape[1::-1]), np.uint8)
    frames[[starts[each.file] + each.frame for each in series.slices]] = depth.T
    try:
        segmentation = hd.seg.Segmentation(
            list(sources.values()),
            frames,
            hd.seg.SegmentationTypeValues.BINARY,
            [_segment(number, *tissue) for number, tissue in enumerate(_TISSUES[:regions], start=1)],
            series_instance_uid=generate_uid(None),
            series_number=_SERIES_NUMBER_OFFSET + int(series.number) % 1000,
            sop_instance_uid=generate_uid(None),
            instance_number=1,
            manufacturer="gliomaseg",
            manufacturer_model_name="gliomaseg",
            software_versions=__version__,
            device_serial_number="none",
            series_description="Glioma, for research" + ": REVIEW" * review,
            content_label="GLIOMA",
            content_description="Made by a model; not a medical device",
        )
        segmentation.save_as(content := io.BytesIO())
    except Exception as error:
        # Not its message, which may quote the patient's tags.
        reason = type(error).__name__
        raise InputError(f"the tags of {series.name} allow no DICOM SEG ({reason}); convert it to NIfTI") from None
    with replacing(path) as file:
        file.write(content.getbuffer())


def _segment(number: int, label: str, code: Code, colour: tuple[int, int, int]) -> hd.seg.SegmentDescription:
    return hd.seg.SegmentDescription(
        number,
        label,
        codes.SCT.MorphologicallyAbnormalStructure,
        code,
        hd.seg.SegmentAlgorithmTypeValues.AUTOMATIC,
        hd.AlgorithmIdentificationSequence("gliomaseg", codes.DCM.ArtificialIntelligence, __version__),
        anatomic_regions=[codes.SCT.Brain],
        display_color=hd.color.CIELabColor.from_rgb(*colour),
    )


def _completed(source: Dataset, series: Series, spacing: float) -> Dataset:
    for keyword in _REQUIRED:
        source.setdefault(keyword, "")
    for keyword, kind in (("PatientBirthDate", DA), ("StudyDate", DA), ("StudyTime", TM)):
        try:
            kind(source[keyword].value)
        except ValueError:
            source[keyword].value = ""
    if source.PatientSex not in ("M", "F", "O"):
        source.PatientSex = ""
    for keyword in ("StudyInstanceUID", "FrameOfReferenceUID"):
        if not source.get(keyword):
            setattr(source, keyword, generate_uid(entropy_srcs=[keyword, series.first.text("SeriesInstanceUID")]))
    if "PerFrameFunctionalGroupsSequence" not in source:
        # Readers build the volume from these, and a gap between slices is no gap in the tumour.
        source.SliceThickness = source.SpacingBetweenSlices = round(spacing, 6)
    return source
