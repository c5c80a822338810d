"""Writes the list of training cases.

python list_cases.py COHORT CASES_CSV    COHORT is the unpacked data, and CASES_CSV its table of cases
"""

import csv
import sys
from pathlib import Path

from custom_nets.core.tables import as_csv
from custom_nets.studies.finding.names import patient_of

FILES = {"T1": "t1", "T1c": "t1ce", "T2": "t2", "FLAIR": "flair", "labels": "seg"}
SCHEMES = {"train": "brats2021", "extra": "brats2021", "lowgrade-train": "whole_tumour"}
# Its FLAIR covers only part of the brain.
LEFT_OUT = {"Brats17_2013_0_1"}


def main(cohort: Path, table: Path) -> None:
    rows = []
    for row in csv.DictReader(table.read_text().splitlines()):
        case, split = row["case"], row["split"]
        if split in SCHEMES and case not in LEFT_OUT:
            paths = {column: f"{split}/{case}/{case}_{end}.nii.gz" for column, end in FILES.items()}
            present = {column: path for column, path in paths.items() if (cohort / path).exists()}
            patient = patient_of(row["same_patient_as"] or case)
            rows.append({**row, **present, "patient": patient, "label_scheme": SCHEMES[split]})
    (cohort / "training.csv").write_text(as_csv(rows, ["case", *FILES, "patient", "grade", "label_scheme"]))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
