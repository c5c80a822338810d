"""The Python calls. Each runs the same config as ``python -m monai.bundle run``, and takes its keys as options.

Bad input raises :class:`InputError`; for a cohort, after the good studies are done.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from custom_nets.core.errors import InputError, input_error_behind
from custom_nets.core.options import PathLike
from custom_nets.files import CONFIGS

Weights = PathLike | Sequence[PathLike] | None
RAW_OPTIONS = ("series", "brain_mask", "also_on", "case")
# A keyword of None keeps the config's default, and this value sets the key to null.
NULL = object()
_PATH_OPTIONS = ("weights", "output_file", "bundle_root", "t1", "t1c", "t2", "flair", "brain_mask")


def segment(
    cases: PathLike | None,
    output_dir: PathLike,
    *,
    weights: Weights = None,
    raw: bool = False,
    overlays: Sequence[PathLike] = (),
    **options: Any,
) -> list[dict[str, Any]]:
    """Segment every study in ``cases``, and return what each one's JSON file holds.

    ``raw`` studies come from the scanner: DICOM or image files, with the skull and not co-registered.
    """
    if raw:
        overlays = ["raw", *overlays]
    elif not overlays and (given := [name for name in RAW_OPTIONS if name in options]):
        raise InputError(f"--{given[0]} is for raw studies; add --raw")
    paths = {"dataset_dir": cases, "output_dir": output_dir, "weights": weights}
    return run_config("inference", ["inference", *overlays], **paths, **options)


def train(
    cases: PathLike, output_dir: PathLike, *, raw: bool = False, overlays: Sequence[PathLike] = (), **options: Any
) -> Path:
    """Train an ensemble on labelled ``cases``, or resume doing so, and return its weights file."""
    if options.get("members") and (options.get("finetune") or options.get("weights")):
        raise InputError("fine-tuning keeps the members that the weights have; leave out --members")
    run_config(
        "training", ["train", *["raw_train"] * raw, *overlays], dataset_dir=cases, output_dir=output_dir, **options
    )
    return Path(output_dir) / "model.pt"


def evaluate(cases: PathLike, prediction_dir: PathLike, output_dir: PathLike, **options: Any) -> dict[str, Any]:
    """Score predictions against the expert labels in ``cases``, and return what summary.json holds."""
    paths = {"dataset_dir": cases, "prediction_dir": prediction_dir, "output_dir": output_dir}
    return run_config("evaluation", ["evaluate"], **paths, **options)


def calibrate(
    cases: PathLike,
    output_file: PathLike,
    *,
    weights: Weights = None,
    raw: bool = False,
    overlays: Sequence[PathLike] = (),
    **options: Any,
) -> dict[str, Any]:
    """Fit thresholds and calibration on labelled ``cases`` that no member trained on, into a new weights file.

    Returns the leave-one-out figures.
    """
    paths = {"dataset_dir": cases, "output_file": output_file, "weights": weights}
    return run_config("calibration", ["inference", *["raw"] * raw, *overlays, "calibrate"], **paths, **options)


def config_file(name: PathLike) -> Path:
    """One of the bundle's configs by name, or any config by its path."""
    for path in (CONFIGS / f"{name}.json", Path(name)):
        if path.is_file():
            return path
    raise InputError(f"there is no config {name}; give a file, or the name of one in {CONFIGS}")


def run_config(run_id: str, configs: Sequence[PathLike], **options: Any) -> Any:
    """Run ``initialize``, then ``run_id``. Unlike MONAI's workflow, it leaves logging and the random state alone."""
    files = list(map(config_file, configs))
    import torch  # These take seconds, so only once there is work to do.
    from monai.bundle import ConfigParser

    try:
        parser = ConfigParser(ConfigParser.load_config_files(files))
    except (ValueError, LookupError) as error:
        raise InputError(f"cannot read the config {files[-1]} ({error}); repair it") from error
    for name, value in options.items():
        if name.replace("::", "#").split("#")[0] not in parser:
            raise InputError(f"there is no option {name}; the options are the top-level keys of {files[0]}")
        if value is NULL:
            parser[name] = None
        elif value is not None:
            parser[name] = _as_paths(value) if name.endswith("_dir") or name in _PATH_OPTIONS else value
    try:
        steps = [f"{name}#{step}" for name in ("initialize", run_id) for step in range(len(parser[name]))]
        with torch.random.fork_rng(devices=[]):
            return [parser.get_parsed_content(step) for step in steps][-1]
    except Exception as error:
        if cause := input_error_behind(error):
            raise cause from None
        raise


def _as_paths(value: Any) -> Any:
    """MONAI would evaluate text that starts with $, @ or %, but leaves a ``Path`` as it is."""
    if isinstance(value, list | tuple):
        return list(map(_as_paths, value))
    return Path(value) if isinstance(value, str) and value else value
