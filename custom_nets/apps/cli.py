"""The ``gliomaseg`` command: arguments become config overrides, and nothing else happens here."""

import argparse
import json
import logging.config
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from custom_nets.apps import api, commands
from custom_nets.apps.bundle_command import tune_process
from custom_nets.apps.monai_label import commands as label_commands
from custom_nets.apps.start_up import import_quickly
from custom_nets.core.errors import explain
from custom_nets.core.version import __version__
from custom_nets.files import CONFIGS


def _setting(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    try:
        return key, json.loads(value)
    except ValueError:
        return key, value


def _member(kind: str) -> str:
    return "%member_" + kind.lower().replace(".", "_")


def _switch(description: str) -> dict[str, Any]:
    return {"action": argparse.BooleanOptionalAction, "help": description}


_SCHEMES = "brats2015, brats2021, brats2023, brats2024, decathlon or whole_tumour"
_OPTIONS: dict[str, dict[str, Any]] = {
    "output_dir": {"metavar": "DIR", "required": True, "help": "the folder to write to"},
    "output_file": {"metavar": "FILE", "required": True, "help": "the new weights file"},
    "prediction_dir": {"metavar": "DIR", "required": True, "help": "the predictions, flat or nested"},
    "baseline_dir": {"metavar": "DIR", "help": "other predictions, to compare with case by case"},
    "brain_mask_dir": {"metavar": "DIR", "help": "brain masks for QU-BraTS, where CASES has no images"},
    **{name: {"metavar": "FILE", "help": f"one study's {name.upper()}, in place of CASES"} for name in commands.FILES},
    "sequences": {"metavar": "LIST", "help": "use only these, as in T1c,FLAIR; or available: what each study has"},
    "channel_order": {"metavar": "LIST", "help": "of numbered or 4D files, as in FLAIR,T1,T1c,T2"},
    "label_scheme": {"metavar": "NAME", "help": _SCHEMES},
    "prediction_scheme": {"metavar": "NAME", "help": "that of the predictions, if not the expert labels'"},
    "baseline_scheme": {"metavar": "NAME", "help": "the same for the baseline"},
    "skip_checks": _switch("overrule the plausibility checks; the JSON records it"),
    "raw": _switch("from the scanner: DICOM folders or zips, or files with the skull and not co-registered"),
    "series": {"metavar": "LIST", "help": "with --raw, series by their numbers, as in T1c=7,FLAIR=3"},
    "brain_mask": {"metavar": "FILE", "help": "with --raw, your own brain mask, in the space of T1c"},
    "also_on": {"metavar": "LIST", "help": "with --raw, write the results on these sequences' grids too"},
    "case": {"metavar": "NAME", "help": "with --raw, a name for the only study, or the one to take from a tree"},
    "weights": {"nargs": "+", "metavar": "RUN", "help": "run folders or weights files, not the shipped ones"},
    "tta": {"choices": ("none", "flips", "monte_carlo"), "help": "test-time augmentation (default: none)"},
    "tta_draws": {"type": int, "metavar": "N", "help": "of monte_carlo (default: 20)"},
    "crf": {"choices": ("none", "naive", "uncertainty"), "help": "conditional random field (default: none)"},
    "uncertainty": {"metavar": "LIST", "help": "of ensemble_entropy, vote_entropy and mutual_information"},
    "probabilities": _switch("also write each region's probability"),
    "uncertain_regions": _switch("also write uncertain-positive and uncertain-negative regions"),
    "prepared": _switch("also write the co-registered, skull-stripped sequences and the brain mask"),
    "report": _switch("write a page for each study (default: yes)"),
    "members": {"nargs": "+", "type": _member, "metavar": "KIND", "help": "each 3d or 2.5d"},
    "finetune": _switch("start from the shipped weights"),
    "epochs": {"type": int, "metavar": "N"},
    "steps_per_epoch": {"type": int, "metavar": "N", "help": "of each member"},
    "batch_size": {"type": int, "metavar": "N"},
    "patch_size": {"type": int, "nargs": 3, "metavar": "N"},
    "learning_rate": {"type": float, "metavar": "RATE"},
    "folds": {"type": int, "metavar": "N", "help": "each member leaves one out; 0 for none"},
    "first_fold": {"type": int, "metavar": "N", "help": "the one that the first member leaves out"},
    "calibration_share": {"type": float, "metavar": "SHARE", "help": "of the patients, set aside to calibrate on"},
    "seed": {"type": int, "metavar": "N"},
    "workers": {
        "type": int,
        "metavar": "N",
        "help": "studies at once (default: one a core); in training, patch cutters",
    },
    "device": {"metavar": "NAME", "help": "cpu or cuda:N (default: a GPU if there is one)"},
    "config": {"dest": "overlays", "action": "append", "metavar": "NAME", "help": "an overlay, by name or file"},
    "set": {"action": "append", "type": _setting, "metavar": "KEY=JSON", "help": "any other key of the config"},
}
_INPUT = "sequences channel_order skip_checks raw"
_LABELLING = "channel_order label_scheme"
_COMMANDS: dict[str, tuple[Callable, str, str]] = {
    "segment": (
        api.segment,
        "segment studies, with uncertainty maps and a report",
        f"output_dir {' '.join(commands.FILES)} {_INPUT} {' '.join(api.RAW_OPTIONS)} weights tta tta_draws seed "
        "crf uncertainty probabilities uncertain_regions prepared report label_scheme workers device config set",
    ),
    "check": (commands.check, "check studies without segmenting them", "sequences channel_order raw series case"),
    "train": (
        api.train,
        "train an ensemble on labelled studies, or resume",
        f"output_dir {_INPUT} label_scheme finetune weights members epochs steps_per_epoch batch_size patch_size "
        "learning_rate folds first_fold calibration_share seed workers device config set",
    ),
    "evaluate": (
        api.evaluate,
        "score predictions against expert labels",
        "prediction_dir output_dir baseline_dir brain_mask_dir label_scheme prediction_scheme baseline_scheme "
        "channel_order",
    ),
    "calibrate": (
        api.calibrate,
        "fit thresholds and calibration on labelled studies that were not trained on",
        f"output_file {_INPUT} label_scheme weights tta workers device config set",
    ),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}; see {self.prog} --help\n")


def _add_options(parser: argparse.ArgumentParser, names: str) -> None:
    for name in names.split():
        spellings = dict.fromkeys([*["-o"] * name.startswith("output_"), f"--{name}", f"--{name.replace('_', '-')}"])
        parser.add_argument(*spellings, **_OPTIONS[name])


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="gliomaseg", description="Glioma segmentation, with how far to trust it.", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, run: Callable, summary: str, options: str = "") -> argparse.ArgumentParser:
        added = subparsers.add_parser(
            name, help=summary, description=summary, allow_abbrev=False, argument_default=argparse.SUPPRESS
        )
        added.set_defaults(run=run)
        _add_options(added, options)
        return added

    for name, (run, summary, options) in _COMMANDS.items():
        cases = command(name, run, summary, options).add_mutually_exclusive_group(required=name != "segment")
        cases.add_argument("cases", nargs="?", default=None, metavar="CASES", help="a tree of studies, or a CSV list")
        cases.add_argument("--dataset_dir", help=argparse.SUPPRESS)
    assemble = command("assemble", commands.assemble, "join runs' members into one weights file", "output_file")
    assemble.add_argument("weights", nargs="+", metavar="RUN")
    labelling = command("label", label_commands.label, "serve studies to 3D Slicer through MONAI Label", _LABELLING)
    labelling.add_argument("cases", metavar="CASES")
    labelling.add_argument(
        "-o", "--workspace", metavar="DIR", help="for staged studies, labels and weights (default: ./gliomaseg-label)"
    )
    labelling.add_argument(
        "--stage_only", "--stage-only", action="store_true", help="stage for another MONAI Label app, and do not serve"
    )
    labelling.add_argument("--port", type=int, help="on 127.0.0.1 (default: 8000)")
    export = command(
        "export-labels", label_commands.export_labels, "write submitted labels on their studies' grids", "output_dir"
    )
    export.add_argument("workspace", metavar="WORKSPACE")
    importing = command(
        "import-cascade", commands.import_cascade, "convert the cascade authors' checkpoints", "output_file"
    )
    importing.add_argument("checkpoints", metavar="DIR", help="the folder model17 of github.com/taigw/brats17")
    importing.add_argument("--views", nargs="+", choices=("axial", "sagittal", "coronal"), help="default: all three")
    command("phantom", commands.phantom, "write a synthetic study to try the commands on", "output_dir")
    command("bundle-path", commands.bundle_path, "print the folder that holds configs/, models/ and docs/")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(_parser().parse_args(arguments))
    if "dataset_dir" in options:
        options["cases"] = options.pop("dataset_dir")
    settings = options.pop("set", [])
    options |= {key: api.NULL if value is None else value for key, value in settings}
    logging.config.fileConfig(CONFIGS / "logging.conf", disable_existing_loggers=False)
    tune_process()
    run = options.pop("run")
    try:
        if run in (api.segment, api.calibrate, api.evaluate, api.train):
            # Training writes for TensorBoard, and a config of the user's may name any part of MONAI.
            import_quickly(lean=run is not api.train and not settings and "overlays" not in options)
        run(**options)
    except Exception as error:
        if (cause := explain(error)) is None:
            raise
        print(cause.report(), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("interrupted; the same command goes on from here", file=sys.stderr)
        return 130
    return 0
