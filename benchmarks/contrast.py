"""How often the check for contrast agent passes real T1c images, and real T1 images that are given as T1c.

python -m benchmarks.contrast CASES...
"""

import sys
from collections import Counter
from dataclasses import replace

from custom_nets.clinical.preparation.contrast import contrast_reasons
from custom_nets.studies import find_studies
from custom_nets.studies.reading.scan import read_scan


def main(folders: list[str]) -> None:
    passed, tried = Counter(), Counter()
    for scan in (read_scan(study) for folder in folders for study in find_studies(folder, "available")):
        trials = {f"{name} alone": {"T1c": scan.images[name]} for name in ("T1c", "T1") if name in scan.images}
        for trial, images in (trials | {"T1c beside T1": scan.images} if len(trials) == 2 else trials).items():
            tried[trial] += 1
            passed[trial] += not any(contrast_reasons(replace(scan, images=images)))
    print(*(f"{trial}: {passed[trial]} of {count} pass" for trial, count in tried.items()), sep="\n")


if __name__ == "__main__":
    main(sys.argv[1:])
