"""Writes the lists training.csv and validation.csv into the unpacked data.

python list_cases.py COHORT CASES_CSV    CASES_CSV is the data's own table of cases
"""

import csv
import sys
from pathlib import Path

from custom_nets.core.tables import as_csv
from custom_nets.studies.finding.names import patient_of

FILES = {"T1": "t1", "T1c": "t1ce", "T2": "t2", "FLAIR": "flair", "labels": "seg"}
LISTS = {"training": ("train", "extra", "lowgrade-train"), "validation": ("val", "lowgrade-val")}
# Its FLAIR covers only part of the brain.
LEFT_OUT = {"Brats17_2013_0_1"}


def main(cohort: Path, table: Path) -> None:
    rows = [row for row in csv.DictReader(table.read_text().splitlines()) if row["case"] not in LEFT_OUT]
    for row in rows:
        case, split = row["case"], row["split"]
        paths = {column: f"{split}/{case}/{case}_{end}.nii.gz" for column, end in FILES.items()}
        row |= {column: path for column, path in paths.items() if (cohort / path).exists()}
        row["patient"] = patient_of(row["same_patient_as"] or case)
        row["label_scheme"] = "whole_tumour" if split.startswith("lowgrade") else "brats2021"
    for name, splits in LISTS.items():
        listed = (row for row in rows if row["split"] in splits)
        (cohort / f"{name}.csv").write_text(as_csv(listed, ["case", *FILES, "patient", "grade", "label_scheme"]))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
