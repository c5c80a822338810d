"""Raw studies: DICOM in and out, registration and brain extraction. It needs the extra ``[clinical]``."""

from custom_nets.clinical.discovery import find_raw_studies
from custom_nets.clinical.handlers import OtherGridsHandler, RawPreparedHandler, SegHandler, other_grids
from custom_nets.clinical.preparation.pipeline import raw_preprocessing
from custom_nets.clinical.preparation.transforms import (
    CheckCoveraged,
    ConfirmBraind,
    FindBraind,
    RawToModelGridd,
    RawToScand,
    ReadRawScand,
    RegisterSequencesd,
    RestoreLesiond,
)
from custom_nets.clinical.report import RawReportHandler

__all__ = [
    "CheckCoveraged",
    "ConfirmBraind",
    "FindBraind",
    "OtherGridsHandler",
    "RawPreparedHandler",
    "RawReportHandler",
    "RawToModelGridd",
    "RawToScand",
    "ReadRawScand",
    "RegisterSequencesd",
    "RestoreLesiond",
    "SegHandler",
    "find_raw_studies",
    "other_grids",
    "raw_preprocessing",
]
