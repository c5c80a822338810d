"""What a file's name says: which study it belongs to, and which sequence it holds."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from custom_nets.core.sequences import GAP, SPELLINGS
from custom_nets.studies.finding.words import known_words, named_contrast, named_sequence, named_weighting

LABELS = "labels"
IMAGE_SUFFIX = re.compile(r"\.(nii(\.gz)?|mha|mhd|nrrd|nhdr)$", re.I)

_ROLES = SPELLINGS | {LABELS: rf"(?:tumou?r{GAP})?(?:d?seg|segm|segmentation|labels?|truth|gt)"}
# A role starts a word, or follows one in capitals, as in pat7T1. But dT1 is the difference of T1c and T1.
_START = rf"(?:^|(?<={GAP})|(?-i:(?<=[a-z0-9])(?<!\bd)(?<!_d)(?=T[12]|FLAIR)))"
_ROLE = re.compile(
    rf"{_START}(?:{'|'.join(f'(?P<{role}>{pattern})' for role, pattern in _ROLES.items())})(?={GAP}|$)", re.I
)
_ENDS_IN_ROLE = re.compile(_ROLE.pattern + "$", re.I)
_NOT_AN_INPUT = re.compile(
    r"mask(?!ed)|unstripped|subtr|(?<![a-z])(pred|predict[a-z]*|unc|probs?|probab[a-z]*|probseg|map|star|roi)(?![a-z])",
    re.I,
)
_SAYS_CONTRAST = re.compile(rf"(?:^|{GAP})(?:\+c|post|postcontrast|gd|gad|contrast)(?={GAP}|$)", re.I)
# A mere "post" in front may name a visit.
_ENDS_IN_CONTRAST = re.compile(rf"(?:^|{GAP})(?:pre|post){GAP}?(?:contrast|gd|gado?)$", re.I)
_GRADIENT_ECHO = re.compile(r"(?<![a-z])(gre|ffe|fl2d|hemo)(?![a-z])", re.I)
_BIDS = re.compile(r"(sub-[a-z0-9]+(?:_ses-[a-z0-9]+)?)((?:_[a-z]+-[a-z0-9]+)*)_([a-z0-9]+)", re.I)
_BRATS_2015 = re.compile(r"VSD\.Brain.*\.(?:MR_(\w+)|OT)\.\d+", re.I)

# The part of a case's name that names the person: first match wins.
_PATIENTS = (
    r"brats(?:-gli-|2021_)(\d{5})",
    r"(brats-[a-z]+-\d{5})-\d{3}",
    r"brats\d\d_(\w+?_[a-z0-9]+)_\d+$",
    r"(brats_\w+_pat\d+)_\d+",
    r"(upenn-gbm-\d+)",
    r"(ucsf-pdgm-\d+)",
    r"(sub-[a-z0-9]+)",
)

# A folder with such a name holds one visit, and it is the folder above that names the person.
VISIT = re.compile(
    r"baseline|follow.?up.?\d*|(pre|post).?(op\w*)?|before|after|(visit|tp|time.?point|week|month|ses).?\d+"
    r"|(19|20)\d\d-\d\d-\d\d",
    re.I,
)

# Patterns over "<case> <file stems>": first match wins. Post-treatment BraTS numbers its visits from 100.
_SCHEMES = (
    (r"brats-gli-\d{5}-1\d\d", "brats2024"),
    (r"vsd\.brain", "brats2015"),
    (r"_t1ce\b|brats(17|18|19|20|2021)_|ucsf-pdgm|upenn-gbm", "brats2021"),
    (r"brats-(gli|ssa)-\d{5}-0\d\d", "brats2023"),
)


@dataclass(frozen=True)
class NamedFile:
    """``<prefix>_<role>_<suffix>``, where the role is a sequence, ``LABELS`` or a channel's number.

    A ``second_choice`` is a data set's processed copy, used only where the plain file is absent.
    """

    path: Path
    prefix: str
    role: str | int
    suffix: str = ""
    second_choice: bool = False


def stem(path: Path) -> str:
    return IMAGE_SUFFIX.sub("", path.name)


def is_saved_as(path: Path, case: str) -> bool:
    """Whether it is ``<case>`` in any image format, or Slicer's ``<case>.seg.nrrd``."""
    return bool(IMAGE_SUFFIX.search(path.name)) and stem(path).removesuffix(".seg") == case


def study_folder(path: Path) -> Path:
    """BraTS 2015 wraps each file in a folder of the same name."""
    return path.parent.parent if path.parent.name in (stem(path), path.name) else path.parent


def join_name(*parts: str) -> str:
    return "_".join(filter(None, parts))


def first_choices(files: Iterable[NamedFile]) -> list[Path]:
    files = list(files)
    return [file.path for file in files if not file.second_choice] or [file.path for file in files]


def parse_name(path: Path) -> NamedFile | None:
    """``None`` for an image that is not named as part of a study."""
    name = stem(path)
    if old := _BRATS_2015.fullmatch(name):
        name = old[1] or "seg"
    elif bids := _BIDS.fullmatch(name):
        if bids[3].lower() == "dseg" and re.search(r"_(desc|label)-(?!tumo|lesion|gli)", bids[2], re.I):
            return None
        enhanced = bids[3].lower() == "t1w" and re.search(r"_ce-(?!no|pre|false)|_acq-(gd|gad|post)", bids[2], re.I)
        name = f"{bids[1]}_{'t1c' if enhanced else bids[3]}"
    elif (numbered := re.fullmatch(r"(.+)_(000[0-3])", name)) and not _ENDS_IN_ROLE.search(numbered[1]):
        return NamedFile(path, numbered[1], int(numbered[2]))

    if not (matches := list(_ROLE.finditer(name))):
        return _parse_description(path, name)
    match = matches[-1]
    role, prefix, suffix = str(match.lastgroup), name[: match.start()].strip("-_. "), name[match.end() :].strip("-_. ")
    if _NOT_AN_INPUT.search(suffix) or (role == LABELS and re.search(r"(brain|parenchyma)$", prefix, re.I)):
        return None
    if role == "T2" and _GRADIENT_ECHO.search(suffix):
        return None
    if role == "T2" and named_weighting(suffix) == "FLAIR":
        role = "FLAIR"
    if role == "T1":
        prefix = _ENDS_IN_CONTRAST.sub("", whole_prefix := prefix)
        if named_contrast(f"{whole_prefix.removeprefix(prefix)} {name[match.start() :]}"):
            role, suffix = "T1c", _SAYS_CONTRAST.sub("", suffix).strip("-_. ")
    if suffix.lower() == "bias":
        return NamedFile(path, prefix, role, second_choice=True)
    if role == LABELS and prefix.lower().endswith("_automated_approx"):
        return NamedFile(path, prefix[: -len("_automated_approx")], role, second_choice=True)
    return NamedFile(path, prefix, role, suffix)


def _parse_description(path: Path, name: str) -> NamedFile | None:
    """A name that ends like a series description, as ``p1_AXT1POST`` and ``p1_fla`` do."""
    for word in known_words(name):
        description = name[word.start() :]
        if named_sequence(word[0]) and (role := named_sequence(description)) and not _NOT_AN_INPUT.search(description):
            return NamedFile(path, name[: word.start()].strip("-_. "), role, name[word.end() :].strip("-_. "))
    return None


def day_in(text: str) -> int | None:
    """The day of the last date in ``text`` that is written as 2021-03-04 or 20210304."""
    try:
        return date.fromisoformat(re.findall(r"(?<!\d)(?:19|20)\d\d-?\d\d-?\d\d(?!\d)", text)[-1]).toordinal()
    except IndexError, ValueError:
        return None


def patient_of(case: str) -> str:
    matches = (re.match(pattern, case, re.I) for pattern in _PATIENTS)
    return next((match[1] for match in matches if match), case).lower()


def scheme_suggested_by(case: str, *files: Path) -> str | None:
    text = " ".join([case, *map(stem, files)])
    return next((scheme for pattern, scheme in _SCHEMES if re.search(pattern, text, re.I)), None)
