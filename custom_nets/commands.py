"""The console's commands that run no config. Each imports only what it needs, so that ``--help`` is instant."""

import os
import shlex
import sys

from custom_nets.errors import InputError, raise_all
from custom_nets.files import BUNDLE_ROOT
from custom_nets.options import new_file, output_folder, require_extra, user_path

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


def import_cascade(checkpoints: str, output_file: str, **options: list[str]) -> None:
    path = new_file(output_file)
    require_extra("tensorflow", "cascade-import")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    import torch

    from custom_nets.networks import save_ensemble
    from custom_nets.networks.cascade_checkpoints import imported_cascade

    # Rounding to float16 would move the logits away from the authors'.
    save_ensemble(imported_cascade(user_path(checkpoints, "DIR"), **options), path, torch.float32)


def label(
    cases: str,
    workspace: str = "gliomaseg-label",
    port: int = 8000,
    channel_order: str | None = None,
    label_scheme: str | None = None,
) -> None:
    require_extra("monailabel", "label")
    from custom_nets.label_app.server import HOST, serve
    from custom_nets.label_app.workspace import Workspace
    from custom_nets.studies.discovery import find_studies

    space = Workspace(output_folder(workspace, "--workspace"))
    failures = space.stage(find_studies(cases, channel_order=channel_order), label_scheme)
    if not space.staged:
        raise_all(failures)
    print(*(f"not staged: {line}" for line in failures), sep="\n", file=sys.stderr)
    space.install_app()
    print(f"serving {len(space.staged)} studies at http://{HOST}:{port} from {space.studies}", flush=True)
    serve(space, port)


def export_labels(workspace: str, output_dir: str) -> None:
    from custom_nets.label_app.workspace import Workspace

    case_list = Workspace(user_path(workspace, "WORKSPACE")).export(output_folder(output_dir))
    print(f"to train on them: gliomaseg train {shlex.quote(str(case_list))} --finetune -o RUN")


def phantom(output_dir: str) -> None:
    from custom_nets.studies.phantom import write_synthetic_study

    write_synthetic_study(output_folder(output_dir))


def bundle_path() -> None:
    print(BUNDLE_ROOT)
