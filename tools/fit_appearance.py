"""Fits the model behind the check of sequence names, and measures all the checks by leave-one-out.

python tools/fit_appearance.py TRAINING_CASES [OTHER_CASES ...]

The model that is saved learns from the first folder alone.
"""

import itertools
import sys
from collections import Counter

import numpy as np

from custom_nets.core.sequences import SEQUENCES
from custom_nets.studies.checks.appearance import MODEL_FILE, Appearance, Features, pair_features
from custom_nets.studies.checks.plausibility import Finding, naming_findings, physical_findings
from custom_nets.studies.finding.discovery import find_studies
from custom_nets.studies.reading.scan import read_scan


def verdict(findings: list[Finding]) -> str:
    return "refused" if any(finding.sure for finding in findings) else "marked" if findings else "passed"


def swapped(features: Features, one: str, other: str) -> Features:
    names = {name: name for name in SEQUENCES} | {one: other, other: one}
    return {(names[first], names[second]): vector for (first, second), vector in features.items()}


def main(*folders: str) -> None:
    cohorts = [[study for study in find_studies(folder) if not study.problem] for folder in folders]
    scans = map(read_scan, itertools.chain(*cohorts))
    measured = [(scan.study.patient, pair_features(scan), physical_findings(scan)) for scan in scans]
    np.savez(MODEL_FILE, **vars(Appearance.fit([features for _, features, _ in measured[: len(cohorts[0])]])))

    swaps = list(itertools.combinations(SEQUENCES, 2))
    counts: dict[object, Counter] = {key: Counter() for key in ("clean", *swaps)}
    for patient, features, findings in measured:
        appearance = Appearance.fit([each for other, each, _ in measured if other != patient])
        counts["clean"][verdict([*findings, *naming_findings(features, appearance)])] += 1
        for swap in swaps:
            counts[swap][verdict(list(naming_findings(swapped(features, *swap), appearance)))] += 1
    for key, counted in counts.items():
        print(key, dict(counted))


if __name__ == "__main__":
    main(*sys.argv[1:])
