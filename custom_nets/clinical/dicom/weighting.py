"""What a series shows, as far as its tags tell."""

import re
from collections.abc import Sequence

from custom_nets.clinical.dicom.series import LONG_ECHO_MS, SHORT_ECHO_MS, Series
from custom_nets.studies.finding.words import MINUS_AGENT, named_contrast, named_weighting, names_another_kind

FEWEST_SLICES = 10
_COARSE_PIXEL_MM = 1.5
_OTHER_TYPES = {
    *("LOCALIZER", "DIFFUSION", "ADC", "TRACEW", "FA", "PERFUSION", "MOSAIC", "PROJECTION IMAGE", "MIP", "MNIP"),
    *("P", "PHASE", "PHASE MAP", "SUB", "SUBTRACTION", "SCREEN SAVE"),
    *("T2_STAR", "FLOW_ENCODED", "TOF", "IMAGINARY", "F", "FAT", "OP", "OUT_PHASE", "OPP_PHASE"),
}
_NO_AGENT = re.compile(r"|no|none|n|n/a|0|false|-", re.I)


def is_anatomical(series: Series) -> bool:
    """Not a localiser, nor diffusion, perfusion, susceptibility, angiography, a subtraction or the like."""
    tags, named = series.first, named_weighting(series.description)
    return not (
        len(series.slices) < FEWEST_SLICES
        or _OTHER_TYPES & _types(series)
        or names_another_kind(series.description)
        or any(each.number("DiffusionBValue") for each in series.slices)
        or (_is_gradient_echo(series) and tags.number("EchoTime") > 14)
        or tags.text("EchoPlanarPulseSequence") == "YES"
        # Some scanners call their fast spin echo EP too, but then they name it.
        or ("EP" in tags.text("ScanningSequence") and not named)
        # Alone, the name of this acceleration stands for its calibration scan.
        or ("asset" in series.description.lower() and not named)
    )


def _is_gradient_echo(series: Series) -> bool:
    scanning = series.first.text("ScanningSequence")
    return ("GR" in scanning and "SE" not in scanning) or series.first.text("EchoPulseSequence") == "GRADIENT"


def _is_inversion_recovery(series: Series) -> bool:
    return "IR" in series.first.text("ScanningSequence") or series.first.text("InversionRecovery") == "YES"


def is_coarse(series: Series) -> bool:
    """As are 3D localisers and field maps. Without a description, their times would pass for those of T1."""
    return bool(series.first.numbers("PixelSpacing").max() > _COARSE_PIXEL_MM)


def is_magnitude(series: Series) -> bool:
    return not {"R", "REAL"} & _types(series)


def is_in_phase(series: Series) -> bool:
    """Dixon's method gives such an image beside the one of water alone."""
    return bool({"IP", "IN_PHASE"} & _types(series))


def is_uncorrected(series: Series) -> bool:
    """Siemens keeps a copy without distortion correction, and marks it ND."""
    return series.description.upper().endswith("_ND") or _types(series) & {"ND", "DIS2D", "DIS3D"} == {"ND"}


def is_one_acquisition(stacks: Sequence[Series]) -> bool:
    """As are the echoes of one series, and a series and its uncorrected copy, which has the next number."""
    if len({(each.first.text("SeriesInstanceUID"), each.number) for each in stacks}) == 1:
        return True
    alike = len({(each.first.text("RepetitionTime"), each.first.text("EchoTime"), len(each.slices)) for each in stacks})
    corrected = [each for each in stacks if not is_uncorrected(each)]
    return (len(stacks), len(corrected), alike) == (2, 1, 1) and abs(stacks[0].number - stacks[1].number) == 1


def is_derived(series: Series) -> bool:
    return series.first.text("ImageType").upper().startswith("DERIVED")


def weighting(series: Series) -> str | None:
    """``"T1"``, ``"T2"`` or ``"FLAIR"``. The times overrule the description, which anyone can edit."""
    echo, repetition, inversion = (series.first.number(f"{name}Time") for name in ("Echo", "Repetition", "Inversion"))
    named = named_weighting(series.description)
    if not echo or not repetition:
        return named
    if echo >= LONG_ECHO_MS and repetition >= 1500:
        if inversion:
            return "FLAIR" if inversion >= 1400 else None
        # Some scanners keep the inversion time in a private tag.
        if named == "FLAIR":
            return named
        return None if _is_inversion_recovery(series) else "T2"
    if echo <= SHORT_ECHO_MS:
        # A short spin echo with a long repetition and no inversion shows proton density.
        inverted = 300 <= inversion < 1400 if inversion else _is_inversion_recovery(series) or _is_gradient_echo(series)
        return "T1" if repetition <= 1200 or inverted or named == "T1" else None
    return named


def described_contrast(series: Series) -> bool | None:
    """Whether the description says that contrast agent was given, or that none was; ``None`` for neither or both."""
    return named_contrast(series.description, minus_denies=not names_an_agent(series))


def contradicts_its_tag(series: Series) -> bool:
    """Whether only a minus speaks against contrast, while the tag names an agent."""
    return described_contrast(series) is None and bool(MINUS_AGENT.search(series.description))


def names_an_agent(series: Series) -> bool:
    """Some scanners name the agent in every series of an examination, so this is the weaker sign."""
    return not _NO_AGENT.fullmatch(series.first.text("ContrastBolusAgent"))


def _types(series: Series) -> set[str]:
    keywords = ("ImageType", "AcquisitionContrast", "ComplexImageComponent")
    return {part for keyword in keywords for part in series.first.text(keyword).upper().split("\\")}


def has_agent_tag(series: Series) -> bool:
    """Scanners add the tag, if only empty, once contrast is given. An anonymiser may have emptied it."""
    return "ContrastBolusAgent" in series.first.tags
