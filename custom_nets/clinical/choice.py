"""Which series is which sequence. Where the tags leave a choice, it is the user's."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from custom_nets.clinical.series import Series
from custom_nets.clinical.weighting import described_contrast, is_anatomical, is_derived, names_an_agent, weighting
from custom_nets.errors import InputError
from custom_nets.studies.sequences import SEQUENCES, sequence_named


@dataclass(frozen=True)
class Choice:
    """``contrast_unknown`` means that only the images can tell whether T1 and T1c are the right way round."""

    series: Mapping[str, Series]
    contrast_unknown: bool = False


def parse_series_option(text: object) -> dict[str, str]:
    """From ``"T1c=7,FLAIR=3a"`` to each sequence's series label."""
    pairs = [pair.partition("=") for pair in str(text or "").replace(",", " ").replace(";", " ").split()]
    named = {sequence: label.lower() for name, _, label in pairs if (sequence := sequence_named(name)) and label}
    if len(named) != len(pairs) or len(set(named.values())) != len(named):
        raise InputError(f"--series is {text!r}; give each sequence its own series number, as in T1c=7,FLAIR=3")
    return named


def choose(found: Sequence[Series], wanted: Sequence[str], labels: Mapping[str, str]) -> Choice:
    """One series for each ``wanted`` sequence: that named in ``labels``, or else the only one that fits."""
    by_label = {series.label: series for series in found}
    if unknown := [label for label in labels.values() if label not in by_label]:
        raise InputError(f"there is no series {unknown[0]}; there are {listed(found)}")
    named = {sequence: by_label[label] for sequence, label in labels.items()}
    others = [series for series in _one_examination(found, named.values()) if series not in named.values()]
    # Some exports mark every series as derived, and then the mark says nothing.
    anatomical = list(filter(is_anatomical, others))
    usable = [series for series in anatomical if not is_derived(series)] or anatomical
    fits = {name: [series for series in usable if weighting(series) == name] for name in ("T1", "T2", "FLAIR")}
    fits["T1"], fits["T1c"], unknown_order = _by_contrast(fits["T1"], named)
    fits |= {sequence: [series] for sequence, series in named.items()}

    if several := [name for name in wanted if len(fits[name]) > 1]:
        options = "; ".join(f"{name} could be {listed(fits[name], ' or ')}" for name in several)
        example = ",".join(f"{name}={fits[name][0].label}" for name in several)
        raise InputError(f"{options}; choose, as in --series {example}")
    if missing := [name for name in wanted if not fits[name]]:
        present = ",".join(name for name in wanted if fits[name])
        without = f", or go without by --sequences {present}" if present else ""
        raise InputError(
            f"no series looks like {' or '.join(missing)} among {listed(others) or 'the others'}; "
            f"name it by --series {missing[0]}=NUMBER{without}"
        )
    if unknown_order and len({"T1", "T1c"} & set(wanted)) == 1:
        raise contrast_error(fits["T1"][0], fits["T1c"][0])
    return Choice({name: fits[name][0] for name in SEQUENCES if name in wanted}, unknown_order and "T1" in wanted)


def listed(series: Iterable[Series], separator: str = ", ") -> str:
    return separator.join(each.summary for each in series)


def contrast_error(first: Series, second: Series) -> InputError:
    return InputError(
        f"it is unclear which of {listed([first, second], ' and ')} has contrast agent; "
        f"say so, as in --series T1={first.label},T1c={second.label}"
    )


def _one_examination(found: Sequence[Series], named: Iterable[Series]) -> list[Series]:
    """The series of the only patient and date, or of those that the ``named`` series have."""
    patients = sorted({series.patient for series in found})
    examinations = sorted({(series.patient, series.date) for series in list(named) or found})
    if len(examinations) > 1:
        each = "; ".join(
            f"patient {patients.index(patient) + 1} on {date or 'no date'} has "
            + listed(series for series in found if (series.patient, series.date) == (patient, date))
            for patient, date in examinations
        )
        mixed = "patients" if len({patient for patient, _ in examinations}) > 1 else "dates"
        raise InputError(f"several {mixed} are mixed: {each}; part them, or name one examination's by --series")
    return [series for series in found if (series.patient, series.date) == examinations[0]]


def _by_contrast(t1_weighted: list[Series], named: Mapping[str, Series]) -> tuple[list[Series], list[Series], bool]:
    """The candidates for T1, those for T1c, and whether that is a mere guess by their order."""
    described = {series: described_contrast(series) for series in t1_weighted}
    silent = [series for series, says in described.items() if says is None]
    if "T1c" in named or True in described.values():
        # Beside a series that is known to have contrast, the tag counts only if it parts the others.
        tagged = [series for series in silent if names_an_agent(series)]
        enhanced = tagged if len(tagged) < len(silent) or False in described.values() else []
    elif "T1" in named or False in described.values():
        enhanced = [series for series in silent if names_an_agent(series)] or silent
    else:
        enhanced = [series for series in silent if names_an_agent(series)]
        if len(silent) == 2 and len(enhanced) != 1:
            return silent[:1], silent[1:], True
        if len(silent) > 2 and len(enhanced) in (0, len(silent)):
            return silent, silent, False
    after = [series for series in t1_weighted if described[series] or series in enhanced]
    return [series for series in t1_weighted if series not in after], after, False
