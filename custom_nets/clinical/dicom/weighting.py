"""What a series shows, as far as its tags tell."""

import re

from custom_nets.clinical.dicom.series import Series

_FEWEST_SLICES = 10
_OTHER_TYPES = {
    *("LOCALIZER", "DIFFUSION", "ADC", "TRACEW", "FA", "PERFUSION", "MOSAIC", "PROJECTION IMAGE", "MIP", "MNIP"),
    *("P", "PHASE", "PHASE MAP", "SUB", "SUBTRACTION", "SCREEN SAVE"),
}


def _words(alternatives: str) -> re.Pattern[str]:
    """Matches between anything but letters: scanners join words with spaces, underscores and digits alike."""
    return re.compile(rf"(?<![a-z])(?:{alternatives})(?![a-z])", re.I)


_OTHER_NAMES = re.compile(
    r"locali[sz]|scout|survey|smartbrain|dwi|(?<!post.)perf|fmri|t2[ _]?(\*|star)|calib|field.?map|subtr|ciss|fiesta|"
    r"mask|cb[vf]|(?<![a-z])([de]?(diff|dti|adc|trace|bold|swan|hemo)|(?<!\d)dt1|delta)|"
    + _words("loc|cal|swi|dsc|dce|asl|pwi|mtt|ttp|(3d)?tof|mra|mrv|mip|sub|map|seg|roi|stir|dir|3.?plane?").pattern,
    re.I,
)
# In order: a "T1 FLAIR" is T1-weighted, and a "T2 FLAIR" is FLAIR.
_NAMES = {
    "T1": re.compile(r"t1|mp.?rage|spgr|bravo", re.I),
    "FLAIR": re.compile(r"flair|da(rk)?.?fl(uid)?", re.I),
    "T2": re.compile(r"t2", re.I),
}
_AGENT = r"(c|ce|con[a-z]*|gad[a-z]*|gd|km|mdc|enh[a-z]*)"
_WITHOUT = r"(pre|before|prior.to|no|non|un|w/?o(ut)?|without|sans|avant|sin|sem|senza|ohne|vor|zonder|uten|utan|bez)"
_NOT_ABOUT_CONTRAST = re.compile(
    r"(pre|post).?(op|surg|chemo|rad|rt|treat|therap|bio|er|fos)[a-z]*|(?<!\+)c.?spine", re.I
)
_BEFORE_CONTRAST = re.compile(
    rf"\(-\) ?{_AGENT}?|{_AGENT} ?\(-\)|"
    + _words(rf"{_WITHOUT}.?{_AGENT}|pre(reg)?|nativ[eo]?|plain|w/?o|s/c").pattern,
    re.I,
)
# The minus of "-Gd" or "C-" may be a mere dash.
_MINUS_AGENT = re.compile(rf"(?<![^ _(])(-{_AGENT}|{_AGENT}-)(?![^ _)])", re.I)
# A C joined by a hyphen, as in T1-C, is written for either.
_AFTER_CONTRAST = re.compile(
    r"\+\s*(c|gd|km)|(?<![a-z])c\s*\+|post|t1w?(.?ce|c(?![a-z]))|(?<![^ _])c(?![^ _])|"
    + _words(r"[wc]/c|\(c\)|ce|gd|gad\w*|km|mdc|contrast\w*|enh\w*").pattern,
    re.I,
)
_NO_AGENT = re.compile(r"|no|none|n|n/a|0|false|-", re.I)


def is_anatomical(series: Series) -> bool:
    """Not a localiser, nor diffusion, perfusion, susceptibility, angiography, a subtraction or the like."""
    tags = series.first
    scanning = tags.text("ScanningSequence").split("\\")
    return not (
        len(series.slices) < _FEWEST_SLICES
        or _OTHER_TYPES & set(tags.text("ImageType").upper().split("\\"))
        or _OTHER_NAMES.search(series.description)
        or any(each.number("DiffusionBValue") for each in series.slices)
        or ("GR" in scanning and "SE" not in scanning and tags.number("EchoTime") > 14)
        # Some scanners call their fast spin echo EP too, but then they name it.
        or ("EP" in scanning and not _named(series))
        # Alone, the name of this acceleration stands for its calibration scan.
        or ("asset" in series.description.lower() and not _named(series))
    )


def is_derived(series: Series) -> bool:
    return series.first.text("ImageType").upper().startswith("DERIVED")


def weighting(series: Series) -> str | None:
    """``"T1"``, ``"T2"`` or ``"FLAIR"``. The times overrule the description, which anyone can edit."""
    echo, repetition, inversion = (series.first.number(f"{name}Time") for name in ("Echo", "Repetition", "Inversion"))
    named = _named(series)
    if not echo or not repetition:
        return named
    if echo >= 60 and repetition >= 1500:
        if inversion:
            return "FLAIR" if inversion >= 1400 else None
        # Some scanners keep the inversion time in a private tag.
        return "FLAIR" if named == "FLAIR" else "T2"
    if echo <= 40:
        # A short echo with a long repetition and no inversion shows proton density.
        return "T1" if repetition <= 1200 or 300 <= inversion < 1400 or named == "T1" else None
    return named


def described_contrast(series: Series) -> bool | None:
    """Whether the description says that contrast agent was given, or that none was; ``None`` for neither or both."""
    rest, before = _BEFORE_CONTRAST.subn(" ", _NOT_ABOUT_CONTRAST.sub(" ", series.description))
    after = bool(_AFTER_CONTRAST.search(_MINUS_AGENT.sub(" ", rest)))
    said_without = bool(before or (_MINUS_AGENT.search(rest) and not names_an_agent(series)))
    return None if after == said_without else after


def contradicts_its_tag(series: Series) -> bool:
    """Whether only a minus speaks against contrast, while the tag names an agent."""
    return described_contrast(series) is None and bool(_MINUS_AGENT.search(series.description))


def names_an_agent(series: Series) -> bool:
    """Some scanners name the agent in every series of an examination, so this is the weaker sign."""
    return not _NO_AGENT.fullmatch(series.first.text("ContrastBolusAgent"))


def _named(series: Series) -> str | None:
    return next((name for name, pattern in _NAMES.items() if pattern.search(series.description)), None)
