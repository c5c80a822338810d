"""The console's commands that run no config. Each imports only what it needs, so that ``--help`` is instant."""

from custom_nets.errors import InputError, raise_all
from custom_nets.files import BUNDLE_ROOT
from custom_nets.options import new_file, output_folder

FILES = ("t1", "t1c", "t2", "flair")


def check(cases: str, sequences: str | None = None, channel_order: str | None = None) -> None:
    """Prints each study's files and what the checks found, without loading torch."""
    from custom_nets.studies.checks import checked
    from custom_nets.studies.discovery import find_studies
    from custom_nets.studies.scan import read_scan

    refusals = []
    for study in find_studies(cases, sequences, channel_order):
        try:
            doubts = checked(read_scan(study)).doubts
            print(f"{study.case}: " + (f"review: {'; '.join(doubts)}" if doubts else "ok"))
        except InputError as error:
            refusals.append(str(error))
            print(f"{study.case}: refused")
        for name, source in [*study.images.items(), *(("labels", path) for path in study.labels)]:
            print(f"  {name:7}{source}")
    raise_all(refusals)


def assemble(weights: list[str], output_file: str) -> None:
    path = new_file(output_file)
    from custom_nets.networks import load_ensemble, save_ensemble

    save_ensemble(load_ensemble(weights), path)


def phantom(output_dir: str) -> None:
    from custom_nets.studies.phantom import write_synthetic_study

    write_synthetic_study(output_folder(output_dir))


def bundle_path() -> None:
    print(BUNDLE_ROOT)
