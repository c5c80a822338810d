"""Which series is which sequence. Where several fit, a stated rule decides."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from custom_nets.clinical.dicom.series import Series
from custom_nets.clinical.dicom.volumes import series_grid
from custom_nets.clinical.dicom.weighting import (
    contradicts_its_tag,
    described_contrast,
    has_agent_tag,
    is_anatomical,
    is_coarse,
    is_derived,
    is_in_phase,
    is_magnitude,
    is_one_acquisition,
    is_uncorrected,
    names_an_agent,
    weighting,
)
from custom_nets.clinical.ranking import (
    MAY_HAVE_CONTRAST,
    NOT_AXIAL,
    PARTIAL,
    THICKER,
    WHOLE_BRAIN_MM,
    deciding_drawback,
)
from custom_nets.core.errors import InputError
from custom_nets.core.sequences import SEQUENCES, sequence_named
from custom_nets.studies.finding.words import named_weighting, names_another_part


@dataclass(frozen=True)
class Choice:
    """
    Attributes:
        contrast_unknown: only the images can tell whether T1 and T1c are the right way round.
        t1_may_be_t1c: only its image can tell whether T1 is the T1c that is missing.
        alternatives: for each wanted sequence, the series that it is not. For an absent one, these are all the unused.
    """

    series: Mapping[str, Series]
    contrast_unknown: bool
    t1_may_be_t1c: bool
    review_reasons: tuple[str, ...]
    alternatives: Mapping[str, list[str]]


def parse_series_option(text: object) -> dict[str, str]:
    """From ``"T1c=7,FLAIR=3a"`` to each sequence's series label."""
    pairs = [pair.partition("=") for pair in str(text or "").replace(",", " ").replace(";", " ").split()]
    named = {sequence: label.lower() for name, _, label in pairs if (sequence := sequence_named(name)) and label}
    if len(named) != len(pairs) or len(set(named.values())) != len(named):
        raise InputError(f"--series is {text!r}; give each sequence its own series number, as in T1c=7,FLAIR=3")
    return named


def choose(found: Sequence[Series], wanted: Sequence[str], labels: Mapping[str, str], optional: bool = False) -> Choice:
    """One series for each ``wanted`` sequence: that named in ``labels``, or else the best that fits.

    Args:
        optional: a sequence that no series fits is left out, and is no error.
    """
    by_label = {series.label: series for series in found}
    if unknown := [label for label in labels.values() if label not in by_label]:
        raise InputError(f"there is no series {unknown[0]}; there are {listed(found)}")
    named = {sequence: by_label[label] for sequence, label in labels.items()}
    others = [series for series in _one_examination(found, named.values()) if series not in named.values()]
    anatomical = list(filter(is_anatomical, others))
    originals = [series for series in (*anatomical, *named.values()) if not is_derived(series)]
    usable = [series for series in anatomical if not is_derived(series) or _stands_in(series, originals)]
    fits = {name: _proper([each for each in usable if weighting(each) == name]) for name in ("T1", "T2", "FLAIR")}
    fits["T1"], fits["T1c"], unknown_order = _by_contrast(fits["T1"], named, others)
    fits |= {sequence: [series] for sequence, series in named.items()}

    fits = {name: _rank(fits[name], name, fits["T1c"]) for name in SEQUENCES}
    if (missing := [name for name in wanted if not fits[name]]) and not (optional and len(missing) < len(wanted)):
        present = ",".join(name for name in wanted if fits[name])
        without = f", or go without by --sequences {present} or --sequences available" if present else ""
        raise InputError(
            f"no series looks like {' or '.join(missing)} among {listed(others) or 'the others'}; "
            f"name it by --series {missing[0]}=NUMBER{without}"
        )
    if unknown_order and len({"T1", "T1c"} & set(wanted)) == 1:
        raise contrast_error({name: fits[name][0] for name in ("T1", "T1c")})
    chosen = {name: fits[name][0] for name in SEQUENCES if name in wanted and fits[name]}
    alternatives = {
        name: [_why_not(each, best, name, fits["T1c"]) for each in fits[name][1:]] for name, best in chosen.items()
    }
    unused = [series for series in others if series not in chosen.values()]
    alternatives |= {name: [series.summary for series in unused] for name in missing}
    reasons = (*_review_reasons(chosen, named), *(_overlooked_t1c(unused) if "T1c" in missing else ()))
    t1_undescribed = "T1" in chosen.keys() - named.keys() and described_contrast(chosen["T1"]) is None
    return Choice(chosen, unknown_order and "T1" in wanted, t1_undescribed and "T1c" in missing, reasons, alternatives)


def _drawbacks(series: Series, sequence: str, enhanced: Iterable[Series]) -> dict[str, float]:
    step = _slice_step(series)
    after_contrast = any(series.number > each.number for each in enhanced) and described_contrast(series) is None
    return {
        MAY_HAVE_CONTRAST: sequence == "T1" and after_contrast,
        "its slices are incomplete": step == math.inf or series.lost_files > 0,
        PARTIAL: not _covers_brain(series),
        "it is derived": is_derived(series),
        "it is no magnitude image": not is_magnitude(series),
        THICKER: np.rint(step),
        "it has no distortion correction": is_uncorrected(series),
        NOT_AXIAL: series.first.plane != "axial",
        # A series is usually repeated because the patient moved.
        "it is the earlier one": -series.number,
        "its echo is shorter": -series.first.number("EchoTime") * (sequence == "T2"),
        "its echo is longer": series.first.number("EchoTime") * sequence.startswith("T1"),
        "it shows fat too": is_in_phase(series),
    }


def _slice_step(series: Series) -> float:
    """Infinite unless the slices make one even stack."""
    try:
        return float(series_grid(series).spacing[2])
    except InputError:
        return math.inf


def _covers_brain(series: Series) -> bool:
    return WHOLE_BRAIN_MM <= _slice_step(series) * len(series.slices) < math.inf


def _rank(fitting: Iterable[Series], sequence: str, enhanced: Iterable[Series] = ()) -> list[Series]:
    return sorted(fitting, key=lambda series: list(_drawbacks(series, sequence, enhanced).values()))


def _why_not(other: Series, best: Series, sequence: str, enhanced: Iterable[Series]) -> str:
    """Raises if the rule cannot tell them apart, as when two people's exports have been given the same tags."""
    ours, theirs = (_drawbacks(series, sequence, enhanced) for series in (best, other))
    if reason := deciding_drawback(ours, theirs):
        return f"{other.summary}: {reason}"
    example = f"--series {sequence}={best.label}"
    raise InputError(f"{sequence} could be {listed([best, other], ' or ')}; choose, as in {example}")


def _review_reasons(chosen: Mapping[str, Series], named: Mapping[str, Series]) -> Iterator[str]:
    if len({series.first.text("StudyInstanceUID") for series in chosen.values()}) > 1:
        yield "the series have different study UIDs, so they may be of different visits"
    if len({series.patient_name for series in chosen.values()}) > 1:
        yield "the series have one patient ID but different names, so they may be of different people"
    for series in (each for each in chosen.values() if each.lost_files):
        yield f"{series.name} has a file that gives no slice, so it may be incomplete"
    plain, enhanced = chosen.get("T1"), chosen.get("T1c")
    if plain and "T1" not in named:
        if enhanced and described_contrast(plain) is None and plain.number > enhanced.number:
            yield f"{plain.name}, taken as T1, comes after T1c and may have contrast too"
        if contradicts_its_tag(plain):
            yield f"{plain.name}, taken as T1, names a contrast agent"


def _overlooked_t1c(unused: Iterable[Series]) -> Iterator[str]:
    for series in unused:
        if named_weighting(series.description) == "T1" and described_contrast(series):
            yield f"series {series.summary} was skipped, but may be T1c; if so, give --series T1c={series.label}"


def _stands_in(derived: Series, originals: Iterable[Series]) -> bool:
    """Whether a derived series shows what no original does, as a registered copy may and a reformat does not."""
    kind, contrast = weighting(derived), described_contrast(derived)
    rivals = (series for series in originals if weighting(series) == kind)
    return all(kind == "T1" and {contrast, described_contrast(rival)} == {False, True} for rival in rivals)


def listed(series: Iterable[Series], separator: str = ", ") -> str:
    return separator.join(each.summary for each in series)


def contrast_error(guess: Mapping[str, Any]) -> InputError:
    first, second = guess["T1"], guess["T1c"]
    return InputError(
        f"it is unclear which of {listed([first, second], ' and ')} has contrast agent; "
        f"say so, as in --series T1={first.label},T1c={second.label}"
    )


def _one_examination(found: Sequence[Series], named: Iterable[Series]) -> list[Series]:
    """The series of the only examination, or of the one that the ``named`` series are from."""
    examinations: dict[tuple, list[Series]] = defaultdict(list)
    for series in found:
        examinations[series.examination].append(series)
    patients = sorted({series.patient for series in found})
    chosen = [examinations[key] for key in sorted({series.examination for series in list(named) or found})]
    if len(chosen) > 1:
        each = "; ".join(
            f"patient {patients.index(series[0].patient) + 1} on {series[0].date or 'no date'} has {listed(series)}"
            for series in chosen
        )
        mixed = "patients" if len({series[0].patient for series in chosen}) > 1 else "dates"
        raise InputError(f"several {mixed} are mixed: {each}; separate them, or name one examination's by --series")
    return chosen[0]


def _proper(fitting: list[Series]) -> list[Series]:
    """Without what may be a localiser, and without series of the spine or the like, unless nothing else fits."""
    localisers = [each for each in fitting if is_coarse(each) and not named_weighting(each.description)]
    return [each for each in fitting if each not in localisers and not names_another_part(each.description)] or fitting


def _guess_by_order(silent: list[Series]) -> tuple[list[Series], list[Series], bool]:
    """If any has contrast, the last has, and if any has none, the first. An empty agent's tag marks the later ones."""
    if len(silent) < 2:
        return silent, [], False
    plain, tagged = ([each for each in silent if has_agent_tag(each) == state] for state in (False, True))
    if plain and tagged:
        return plain, tagged, True
    whole = [each for each in silent if _covers_brain(each) and not is_uncorrected(each)]
    first, *_, last = sorted(whole if len(whole) > 1 else silent, key=lambda series: series.number)
    return [first], [last], True


def _by_contrast(
    t1_weighted: list[Series], named: Mapping[str, Series], examination: Sequence[Series]
) -> tuple[list[Series], list[Series], bool]:
    """The candidates for T1, those for T1c, and whether that is a mere guess by their order.

    No series is taken to have contrast only because another has none.
    """
    known = {series: says for series in t1_weighted if (says := described_contrast(series)) is not None}
    known |= {named[name]: name == "T1c" for name in ("T1", "T1c") if name in named}
    silent = [series for series in t1_weighted if series not in known]
    only_one = is_one_acquisition([*known, *silent])
    tag_tells = only_one or len(set(map(names_an_agent, [*known, *silent]))) > 1
    if not known and only_one and has_agent_tag(silent[0]) and not all(map(has_agent_tag, examination)):
        return [], silent, False
    if not known and not tag_tells:
        return _guess_by_order(silent)
    last_plain = max(known, key=lambda series: series.number, default=None)
    if last_plain and not (tag_tells or any(known.values())):
        later = [each for each in silent if each.number > last_plain.number]
        guessed = [each for each in later if has_agent_tag(each) > has_agent_tag(last_plain)] or later[-1:]
        if guessed and not named.keys() & {"T1", "T1c"}:
            return [each for each in t1_weighted if each not in guessed], guessed, True
    injection = min((series.number for series, enhanced in known.items() if enhanced), default=math.inf)
    known |= {series: names_an_agent(series) and (tag_tells or series.number > injection) for series in silent}
    return [each for each in t1_weighted if not known[each]], [each for each in t1_weighted if known[each]], False
