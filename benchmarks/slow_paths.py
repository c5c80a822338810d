"""The slow paths of this checkout and of an earlier one, in turn, as medians.

python -m benchmarks.slow_paths raw|label|memory|discovery CASES [--earlier CHECKOUT] [--repeats N]

CASES holds labelled BraTS-sized studies in RAS. ``raw`` needs mricron-data, and ``label`` needs ``--label_python``,
the Python of MONAI Label's environment. ``memory`` takes the authors' weights by ``--cascade``.
"""

import argparse
import itertools
import json
import socket
import sys
import tempfile
import time
import urllib.request
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from nibabel.affines import from_matvec

from benchmarks.processes import HERE, console, linked, process, start
from benchmarks.raw_studies import build
from custom_nets.core.sequences import SEQUENCES
from custom_nets.studies.finding.discovery import find_studies
from custom_nets.studies.reading.images import Grid, read_image, write_image
from custom_nets.studies.study import Study

# From a checkout and an empty folder to named figures.
Measure = Callable[[Path, Path], Iterator[tuple[str, float]]]
_RAW_STUDIES = 4
_LAYOUTS = {"Named": ("t1", "t1ce", "t2", "flair", "seg"), "Numbered": ("0000", "0001", "0002", "0003")}
_COUNTS = (500, 5000)
_DISCOVER = """
import os, sys, time
if os.path.exists("custom_nets/studies/discovery.py"):
    from custom_nets.studies.discovery import find_studies
else:
    from custom_nets.studies import find_studies
for folder in sys.argv[1:]:
    print(time.time())
    find_studies(folder)
print(time.time())
"""


def raw(options: argparse.Namespace, scratch: Path) -> Measure:
    for seed, study in enumerate(find_studies(options.cases)[:_RAW_STUDIES]):
        build(study, scratch / study.case, skull=True, seed=seed)
    rows = [f"{folder.parent.name},{folder}" for folder in sorted(scratch.glob("*/dicom"))]
    (cases := scratch / "cases.csv").write_text("\n".join(["case,dicom", *rows]))

    def measure(checkout: Path, out: Path) -> Iterator[tuple[str, float]]:
        # The second run finds its work done, and so takes only the start-up.
        first, again = (process(*console(), "segment", cases, "--raw", "-o", out, checkout=checkout) for _ in range(2))
        yield "A raw study after start-up, s", (first.seconds - again.seconds) / len(rows)

    return measure


def label(options: argparse.Namespace, scratch: Path) -> Measure:
    study = find_studies(options.cases)[0]
    cases, opener = linked([study], scratch / "one"), urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def measure(checkout: Path, out: Path) -> Iterator[tuple[str, float]]:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            address = probe.getsockname()
        command, times = [*console(options.label_python), "label", cases, "-o", out], [time.time()]
        with start(*command, "--port", address[1], checkout=checkout) as server:
            try:
                while server.poll() is None and not _listens(address):
                    time.sleep(0.1)
                for _ in range(2):
                    times.append(time.time())
                    opener.open(f"http://127.0.0.1:{address[1]}/infer/gliomaseg?image={study.case}", data=b"").read()
                times.append(time.time())
            finally:
                server.kill()
        yield from zip(("Start-up, s", "First request, s", "Second request, s"), np.diff(times), strict=True)
        yield "Start to first answer, s", times[2] - times[0]

    return measure


def memory(options: argparse.Namespace, scratch: Path) -> Measure:
    study = find_studies(options.cases)[0]
    one = linked([study], scratch / "one")
    with ProcessPoolExecutor(1) as apart:  # A process starts with its parent's peak memory as its own.
        fine = apart.submit(at_half_a_millimetre, study, scratch / "fine").result()
    variants = {
        "Defaults": [one],
        "At 0.5 mm": [fine],
        "Monte Carlo": [one, "--tta", "monte_carlo"],
        **({"Cascade": [one, "--weights", options.cascade]} if options.cascade else {}),
    }

    def measure(checkout: Path, out: Path) -> Iterator[tuple[str, float]]:
        for name, words in variants.items():
            run = process(*console(), "segment", *words, "-o", out / name, checkout=checkout)
            yield from ((f"{name}, GB", run.peak_gb), (f"{name}, s", run.seconds))

    return measure


def discovery(_: argparse.Namespace, scratch: Path) -> Measure:
    image, voxels = scratch / "image.nii.gz", np.zeros((2, 2, 2), np.uint8)
    write_image(image, voxels, Grid.from_affine(voxels.shape, np.eye(4)))
    for (layout, roles), count in itertools.product(_LAYOUTS.items(), _COUNTS):
        (folder := scratch / layout / str(count)).mkdir(parents=True)
        for number, role in itertools.product(range(count), roles):
            (folder / f"case{number}_{role}.nii.gz").hardlink_to(image)
        cases = [{"image": f"./case{number}.nii.gz", "label": f"./case{number}_seg.nii.gz"} for number in range(count)]
        (folder / "dataset.json").write_text(json.dumps({"modality": dict(enumerate(SEQUENCES)), "training": cases}))

    def measure(checkout: Path, _: Path) -> Iterator[tuple[str, float]]:
        for layout in _LAYOUTS:
            folders = (scratch / layout / str(count) for count in _COUNTS)
            few, many = np.diff(process(sys.executable, "-c", _DISCOVER, *folders, checkout=checkout).stamps)
            yield from zip((f"{layout}, {count} studies, s" for count in _COUNTS), (few, many), strict=True)
            yield f"{layout}, their ratio", many / few

    return measure


def at_half_a_millimetre(study: Study, folder: Path) -> Path:
    for name, source in study.images.items():
        (voxels,), grid = read_image(source.path)
        fine = voxels.repeat(2, 0).repeat(2, 1).repeat(2, 2)
        affine = grid.affine @ from_matvec(np.eye(3) / 2, [-0.25] * 3)
        write_image(folder / f"fine_{name}.nii.gz", fine, Grid.from_affine(fine.shape, affine))
    return folder


def _listens(address: tuple[str, int]) -> bool:
    with socket.socket() as client:
        return client.connect_ex(address) == 0


def main(measure: Measure, checkouts: list[Path], repeats: int, scratch: Path) -> None:
    figures: dict[str, dict[Path, list[float]]] = defaultdict(lambda: defaultdict(list))
    for checkout in checkouts * repeats:
        for name, figure in measure(checkout, Path(tempfile.mkdtemp(dir=scratch))):
            figures[name][checkout].append(figure)
    print("| |", *(f"{checkout} |" for checkout in checkouts))
    for name, by_checkout in figures.items():
        print(f"| {name} |", *(f"{np.median(each):.2f} |" for each in by_checkout.values()))


if __name__ == "__main__":
    paths = {path.__name__: path for path in (raw, label, memory, discovery)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", choices=paths)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    for flag in ("--earlier", "--label_python", "--cascade"):
        parser.add_argument(flag, type=lambda text: Path(text).absolute())
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        checkouts = [HERE, *filter(None, [given.earlier])]
        main(paths[given.path](given, Path(temporary)), checkouts, given.repeats, Path(temporary))
