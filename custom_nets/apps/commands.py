"""The console's commands that run no config. Each imports only what it needs, so that ``--help`` is instant."""

import os

from custom_nets.core.errors import InputError, explain, raise_all
from custom_nets.core.options import new_file, output_folder, require_extra, user_path
from custom_nets.files import BUNDLE_ROOT

FILES = ("t1", "t1c", "t2", "flair")


def check(
    cases: str, sequences: str | None = None, channel_order: str | None = None, raw: bool = False, **selection: str
) -> None:
    """Prints each study's files and what the checks found, without loading torch."""
    if raw:
        return _check_raw(cases, sequences, channel_order, **selection)
    if selection:
        raise InputError(f"--{min(selection)} is for raw studies; add --raw")
    from custom_nets.studies.checks.plausibility import check_scan
    from custom_nets.studies.finding.discovery import find_studies
    from custom_nets.studies.reading.scan import read_scan

    refusals = []
    for study in find_studies(cases, sequences, channel_order):
        try:
            review_reasons = check_scan(read_scan(study)).review_reasons
            print(f"{study.case}: " + (f"review: {'; '.join(review_reasons)}" if review_reasons else "ok"))
        except Exception as error:
            if (cause := explain(error)) is None:
                raise
            refusals.append(str(study.error(cause)))
            print(f"{study.case}: refused")
        for name, source in [*study.images.items(), *(("labels", path) for path in study.labels)]:
            print(f"  {name:7}{source}")
    raise_all(refusals)


def _check_raw(cases: str, sequences: str | None, channel_order: str | None, **selection: str) -> None:
    """Prints the choice of series and files, from their headers alone."""
    for module in ("deepbet", "highdicom"):
        require_extra(module, "clinical")
    from custom_nets.clinical import find_raw_studies

    studies = find_raw_studies(cases, sequences, channel_order, None, **selection)
    problems = {study.case: study.header_problem() for study in studies}
    for study in studies:
        verdict = f"review: {'; '.join(study.review_reasons)}" if study.review_reasons else "found"
        print(f"{study.case}: {'refused' if problems[study.case] else verdict}")
        for name, source in study.images.items():
            print(f"  {name:7}{source}")
    raise_all(str(study.error(problems[study.case])) for study in studies if problems[study.case])


def assemble(weights: list[str], output_file: str) -> None:
    path = new_file(output_file)
    from custom_nets.networks import load_ensemble, save_ensemble

    save_ensemble(load_ensemble(weights), path)


def import_cascade(checkpoints: str, output_file: str, **options: list[str]) -> None:
    path = new_file(output_file)
    require_extra("tensorflow", "cascade-import")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

    from custom_nets.networks import save_ensemble
    from custom_nets.networks.cascade.checkpoints import read_cascade_checkpoints

    save_ensemble(read_cascade_checkpoints(user_path(checkpoints, "DIR"), **options), path)


def phantom(output_dir: str) -> None:
    from custom_nets.studies.phantom import write_synthetic_study

    write_synthetic_study(output_folder(output_dir))


def bundle_path() -> None:
    print(BUNDLE_ROOT)
