"""DICOM tags as text.

Pydicom validates a value when it is first used, and its warning quotes the value, which may be the patient's name.
So text is decoded here from the stored bytes, and no warning or log needs to be filtered.
"""

import sys
from collections.abc import Iterable

from pydicom import Dataset
from pydicom.charset import convert_encodings, decode_bytes
from pydicom.datadict import dictionary_VR
from pydicom.multival import MultiValue
from pydicom.valuerep import PN_DELIMS, STR_VR, TEXT_VR_DELIMS


def tag_text(dataset: Dataset, keyword: str) -> str | None:
    """The parts of a multiple value are joined by backslashes. ``None`` if the tag is absent or malformed."""
    try:
        if keyword not in dataset:
            return None
        value, kind = dataset.get_item(keyword).value, dictionary_VR(keyword)
        if isinstance(value, bytes) and kind in STR_VR:
            encodings = convert_encodings(dataset.original_character_set or None)
            value = decode_bytes(value, encodings, PN_DELIMS if kind == "PN" else TEXT_VR_DELIMS).split("\\")
        else:
            value = dataset[keyword].value
    except Exception:  # Anonymisers leave tags of every wrong shape.
        return None
    parts = value if isinstance(value, MultiValue | list) else [value]
    # The slices of a tree share most of their values.
    return sys.intern("\\".join(str(part).strip(" \0") for part in parts if part is not None))


def tag_texts(dataset: Dataset, keywords: Iterable[str]) -> dict[str, str]:
    """Those that are present, even if empty."""
    return {keyword: text for keyword in keywords if (text := tag_text(dataset, keyword)) is not None}
