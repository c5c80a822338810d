"""The console's commands for MONAI Label. Each imports only what it needs, so that ``--help`` is instant."""

import shlex
import sys

from custom_nets.core.errors import raise_all
from custom_nets.core.options import output_folder, require_module, user_path


def label(
    cases: str,
    workspace: str = "gliomaseg-label",
    port: int = 8000,
    channel_order: str | None = None,
    label_scheme: str | None = None,
    stage_only: bool = False,
) -> None:
    if not stage_only:
        require_module("monailabel", "make install-label, and use .venv-label/bin/gliomaseg")
    from custom_nets.apps.monai_label.server import HOST, serve
    from custom_nets.apps.monai_label.workspace import Workspace
    from custom_nets.studies.finding.discovery import find_studies

    space = Workspace(output_folder(workspace, "--workspace"))
    failures = space.stage(find_studies(cases, channel_order=channel_order), label_scheme)
    if not space.staged:
        raise_all(failures)
    for line in failures:
        print(f"not staged: {line}", file=sys.stderr)
    if earlier := space.install_app():
        print(f"the configs of another release were moved to {earlier}; repeat any changes that you made in them")
    if news := space.install_weights():
        print(news)
    if outlined := space.outlined():
        print(f"{len(outlined)} studies have only a mask of the whole tumour; to use it, set show to labels_in_outline")
    print(f"to see all sequences: Slicer --python-script {shlex.quote(str(space.slicer_script))}")
    if stage_only:
        print(f"{len(space.staged)} studies are staged in {space.studies}")
    else:
        print(f"serving {len(space.staged)} studies at http://{HOST}:{port} from {space.studies}", flush=True)
        serve(space, port)


def export_labels(workspace: str, output_dir: str) -> None:
    from custom_nets.apps.monai_label.workspace import Workspace

    case_list = Workspace(user_path(workspace, "WORKSPACE")).export(output_folder(output_dir))
    print(f"to train on them: gliomaseg train {shlex.quote(str(case_list))} --finetune -o RUN")
