"""How often the check for contrast agent marks real images, under their own names and under wrong ones.

python -m benchmarks.contrast CASES...
"""

import sys
from collections import Counter
from dataclasses import replace

from custom_nets.clinical.preparation.contrast import contrast_reasons
from custom_nets.studies import find_studies
from custom_nets.studies.reading.scan import read_scan

# From the name that an image is given to the sequence that it is.
TRIALS = {
    "right: T1c alone": {"T1c": "T1c"},
    "right: T1 alone": {"T1": "T1"},
    "right: both": {"T1": "T1", "T1c": "T1c"},
    "wrong: T1 given as T1c": {"T1c": "T1"},
    "wrong: T1c given as T1": {"T1": "T1c"},
    "wrong: both, swapped": {"T1": "T1c", "T1c": "T1"},
}


def main(folders: list[str]) -> None:
    marked, tried = Counter(), Counter()
    for scan in (read_scan(study) for folder in folders for study in find_studies(folder, "available")):
        for trial, names in TRIALS.items():
            if scan.images.keys() >= set(names.values()):
                images = {given: scan.images[real] for given, real in names.items()}
                tried[trial] += 1
                marked[trial] += any(contrast_reasons(replace(scan, images=images)))
    print(*(f"{trial}: {marked[trial]} of {count} marked" for trial, count in tried.items()), sep="\n")


if __name__ == "__main__":
    main(sys.argv[1:])
