"""The four MRI sequences, and the names that data sets give them."""

import re
from collections.abc import Collection, Iterable

from custom_nets.core.errors import InputError

# Also the channel order of every image tensor.
SEQUENCES = ("T1", "T1c", "T2", "FLAIR")

GAP = r"[-_. ]"
_CONTRAST = rf"(?:\+?c|ce|gd|gad|gado|km|contrast|post(?:{GAP}?(?:contrast|gd|gad))?)"
_NO_CONTRAST = rf"(?:n|native|(?:pre|no|non|without)(?:{GAP}?(?:contrast|gd|gad))?)"

# Longer spellings stand first, so that "T1_post" is not taken for T1, nor "T2_FLAIR" for T2.
SPELLINGS = {
    "T1c": rf"t1w?{GAP}?{_CONTRAST}|(?:ce|gd){GAP}?t1w?|ct1",
    "FLAIR": rf"(?:t2w?{GAP}?)?flair|t2f",
    "T1": rf"t1w?(?:{GAP}?{_NO_CONTRAST})?",
    "T2": r"t2w?",
}


def sequence_named(name: str) -> str | None:
    """The sequence that ``name`` spells, in any letter case: ``"t1ce"`` gives ``"T1c"``."""
    return next((key for key, pattern in SPELLINGS.items() if re.fullmatch(pattern, name.strip(), re.I)), None)


def parse_sequences(names: str | Iterable[str], source: str) -> tuple[str, ...]:
    """Sequences in the order given, from ``"t1ce,flair"`` or a list. ``source`` is named in errors."""
    listed = names.split(",") if isinstance(names, str) else [str(name) for name in names]
    found = [sequence for sequence in map(sequence_named, listed) if sequence]
    if not found or len(set(found)) != len(listed):
        raise InputError(f"{source} has {','.join(listed)!r}; use each of {','.join(SEQUENCES)} at most once")
    return tuple(found)


def takes_available(option: object) -> bool:
    """Whether ``--sequences`` asks for whatever each study has."""
    return str(option).strip().lower() == "available"


def wanted_sequences(option: str | Iterable[str] | None) -> tuple[str, ...]:
    """Those that ``--sequences`` lets a study use."""
    return SEQUENCES if option is None or takes_available(option) else parse_sequences(option, "--sequences")


def reference_among(sequences: Collection[str]) -> str:
    """The sequence whose grid is the study's: T1c, or without it the first."""
    return "T1c" if "T1c" in sequences else next(iter(sequences))
