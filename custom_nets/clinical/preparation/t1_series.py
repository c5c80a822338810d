"""Which T1-weighted series has contrast agent, where the tags leave that to the images."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from custom_nets.clinical.dicom.choice import contrast_error
from custom_nets.clinical.preparation.contrast import (
    LEAST_BRIGHT_TAIL,
    LEAST_ENHANCEMENT,
    MOST_PLAIN_TAIL,
    bright_tail,
    enhancement,
)
from custom_nets.clinical.preparation.raw_scan import RawScan
from custom_nets.core.sequences import SEQUENCES
from custom_nets.studies.checks.appearance import pair_features, shipped_appearance
from custom_nets.studies.reading.scan import Scan

CONTRAST_MARGIN = 4.0
_EXCHANGED = {"T1": "T1c", "T1c": "T1"}


def settle_contrast(raw: RawScan, scan: Scan) -> RawScan:
    """``raw`` itself if its names stand. Otherwise a renamed one, which is marked."""
    if raw.study.contrast_unknown:
        return _settle_pair(raw, scan)
    if raw.study.t1_may_be_t1c and bright_tail(scan, "T1") > MOST_PLAIN_TAIL:
        reason = f"{raw.study.images['T1'].name} was taken as T1c, because its image shows contrast agent"
        return _renamed(raw, {"T1": "T1c"}, reason)
    return raw


def _settle_pair(raw: RawScan, scan: Scan) -> RawScan:
    features, names = pair_features(scan), {name: name for name in scan.images}
    as_named, swapped = (shipped_appearance().reading(features, each).cost for each in (names, names | _EXCHANGED))
    if as_named <= swapped - CONTRAST_MARGIN:
        return raw
    if swapped <= as_named - CONTRAST_MARGIN:
        return _renamed(raw, _EXCHANGED, "the images show contrast in the earlier of two T1 series, which is unusual")
    earlier, later = (raw.study.images[name].name for name in _EXCHANGED)
    in_earlier, in_later = (bright_tail(scan, name) >= LEAST_BRIGHT_TAIL for name in _EXCHANGED)
    if in_later and not in_earlier and enhancement(scan) >= LEAST_ENHANCEMENT:
        return raw
    if raw.study.t1_optional and in_later:
        return _renamed(raw, {"T1": None}, f"{earlier} was not used as T1, because it may have contrast agent too")
    if raw.study.t1_optional and not in_earlier:
        reason = f"neither {earlier} nor {later} shows contrast agent; if one has it, give it as T1c by --series"
        return _renamed(raw, {"T1": None, "T1c": "T1"}, reason)
    raise contrast_error(raw.study.images)


def _renamed(raw: RawScan, changes: Mapping[str, str | None], reason: str) -> RawScan:
    """In the space of its new reference. A sequence that is changed to ``None`` is left out."""
    new_names = {old: changes.get(old, old) for old in raw.volumes}
    old_names = {new: old for new in SEQUENCES for old in new_names if new_names[old] == new}
    study = replace(
        raw.study,
        images={new: raw.study.images[old] for new, old in old_names.items()},
        alternatives={new: raw.study.alternatives.get(old, []) for new, old in old_names.items()},
    )
    back = np.linalg.inv(raw.motions[old_names[study.reference]])
    reasons = [re.sub(r"\bT1c?\b", lambda old: changes.get(old[0]) or old[0], each) for each in raw.review_reasons]
    renamed = replace(
        raw,
        study=study,
        volumes={new: raw.volumes[old] for new, old in old_names.items()},
        motions={new: back @ raw.motions[old] for new, old in old_names.items()},
        review_reasons=[*reasons, reason],
    )
    renamed.brain = raw.brain.moved(back)
    return renamed
