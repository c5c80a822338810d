"""Whether a scan is plausible: each check refuses only when sure, and otherwise marks the study for review."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from custom_nets.core.sequences import SEQUENCES
from custom_nets.studies.checks.alignment import edge_agreement, gain_from_moving, outline_overlap
from custom_nets.studies.checks.appearance import Appearance, Features, pair_features, shipped_appearance, sparse_box
from custom_nets.studies.reading.scan import Scan
from custom_nets.studies.study import Study

# bundle/docs/checks.md has how often real studies cross these limits.
SMALL_BRAIN_ML, LARGE_BRAIN_ML, HEAD_ML = 700, 2100, 2600
SAME_IMAGE_CORRELATION = 0.995
POOR_OUTLINE, WRONG_OUTLINE = 0.96, 0.85
MISALIGNED_GAIN, UNRELATED_EDGES = 1.15, 1.25
FULL_COVERAGE, LEAST_COVERAGE = 0.99, 0.6
STRONG_BIAS_FIELD = 0.65
SURE_MARGIN, TYPICAL_DISTANCE, OUTLIER_DISTANCE = 8.0, 2.0, 3.0


@dataclass(frozen=True)
class Finding:
    text: str
    remedy: str
    sure: bool = False


def check_scan(scan: Scan, skip: bool = False) -> Scan:
    """The scan with its findings as review reasons. A sure finding raises, unless the user chose to ``skip``."""
    findings = physical_findings(scan)
    if len(scan.images) == 1:
        findings.append(
            Finding(f"with one image, nothing can confirm that it is {scan.study.reference}", "add another")
        )
    elif not any(finding.sure for finding in findings):
        findings += naming_findings(pair_features(scan), shipped_appearance())
    return replace(scan, review_reasons=[*scan.review_reasons, *review_reasons_from(findings, scan.study, skip)])


def review_reasons_from(findings: Sequence[Finding], study: Study, skip: bool) -> list[str]:
    """Raises at a sure finding, unless the user has chosen to ``skip``."""
    for finding in findings:
        if finding.sure and not skip:
            folders = " and ".join(dict.fromkeys(source.place for source in study.images.values()))
            raise study.error(f"in {folders}, {finding.text}; {finding.remedy}, or overrule this by --skip_checks")
    return [f"{each.text} (overruled by --skip_checks)" if each.sure else each.text for each in findings]


def physical_findings(scan: Scan) -> list[Finding]:
    """Those that need no model of what sequences look like."""
    return [*_brain_size(scan), *_repeats(scan), *_coverage(scan), *_alignment(scan), *_bias_field(scan)]


def _brain_size(scan: Scan) -> Iterator[Finding]:
    name, volume = max(scan.foreground_ml.items(), key=lambda item: item[1])
    if volume > LARGE_BRAIN_ML:
        text = f"{name} has {volume:.0f} mL of foreground, so it seems to hold the skull or a noisy background"
        yield Finding(text, "set everything outside the brain to zero, or segment with --raw", sure=volume > HEAD_ML)
    elif volume < SMALL_BRAIN_ML:
        yield Finding(f"the brain measures only {volume:.0f} mL", "check the header's spacing")


def _repeats(scan: Scan) -> Iterator[Finding]:
    box = sparse_box(scan)
    values = {name: image[box][scan.brain[box]] for name, image in scan.images.items()}
    for first, second in itertools.combinations(values, 2):
        if np.corrcoef(values[first], values[second])[0, 1] > SAME_IMAGE_CORRELATION:
            files = " and ".join(scan.study.images[name].name for name in (first, second))
            yield Finding(f"{first} and {second} are the same image ({files})", "find the right file", sure=True)


def _coverage(scan: Scan) -> Iterator[Finding]:
    for name, share in scan.coverage.items():
        if share < FULL_COVERAGE:
            yield Finding(
                f"{name} covers only {share:.0%} of the brain",
                "give an image that covers it all",
                sure=share < LEAST_COVERAGE,
            )


def _bias_field(scan: Scan) -> Iterator[Finding]:
    """By the slope of each image's linear trend, in z-scores for one standard deviation of position."""
    box = sparse_box(scan)
    points = np.argwhere(brain := scan.brain[box])
    positions = (points - points.mean(axis=0)) / (points.std(axis=0) + 1e-9)
    for name, image in scan.images.items():
        if np.linalg.norm(np.linalg.lstsq(positions, image[box][brain], rcond=None)[0]) > STRONG_BIAS_FIELD:
            yield Finding(f"{name} is much brighter on one side of the brain", "correct its bias field, as N4 does")


def _alignment(scan: Scan) -> Iterator[Finding]:
    fixed = scan.study.reference
    for moving in (name for name in scan.images if name != fixed):
        overlap = outline_overlap(
            scan, fixed, moving, partial=min(scan.coverage.get(name, 1) for name in (fixed, moving)) < FULL_COVERAGE
        )
        if overlap < POOR_OUTLINE or gain_from_moving(scan, fixed, moving) > MISALIGNED_GAIN:
            outlines = f" (their brains overlap by {overlap:.0%})" if overlap < POOR_OUTLINE else ""
            text = f"{moving} seems not to be co-registered with {fixed}{outlines}"
            yield Finding(text, "register the sequences to each other, as --raw does", sure=overlap < WRONG_OUTLINE)
        elif edge_agreement(scan, fixed, moving) < UNRELATED_EDGES:
            yield Finding(f"{moving} does not show the same anatomy as {fixed}", "check that both are this patient's")


def naming_findings(features: Features, appearance: Appearance) -> Iterator[Finding]:
    """Whether each image looks like the sequence that it is named as, and like the training data at all."""
    named, other = appearance.readings(features)
    margin, complete = named.cost - other.cost, len(named.names) == len(SEQUENCES)
    # With fewer sequences there is less to compare, and it takes more to mark a study.
    if margin > (0 if complete else SURE_MARGIN):
        text = " and ".join(f"the {name} file looks like {seen}" for name, seen in other.names.items() if name != seen)
        sure = complete and margin > SURE_MARGIN and other.distance < TYPICAL_DISTANCE
        yield Finding(text, "correct the files' names or --channel_order, or for DICOM --series", sure)
    elif named.distance > OUTLIER_DISTANCE:
        yield Finding("the images' contrast is unlike that of the training data", "check the sequences")
