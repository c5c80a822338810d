"""A run stores its whole config. It resumes only with the same options, and keeps the defaults that it began with."""

import json
import logging
import traceback
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser

from custom_nets.core.options import PathLike, output_folder
from custom_nets.files import CONFIGS
from custom_nets.training.checkpoint import CHECKPOINT_NAME, read_checkpoint

logger = logging.getLogger(__name__)

# These may differ when a run resumes. Cases and starting weights are compared by content, not by path.
_FREE = {
    *(
        "dataset_dir",
        "output_dir",
        "bundle_root",
        "weights",
        "finetune",
        "label_scheme",
        "channel_order",
        "skip_checks",
    ),
    *("epochs", "val_interval", "degraded_copies", "selection", "device", "bfloat16", "workers", "imports", "_meta_"),
}
# These connect this release's classes, so their defaults are always this release's.
_WIRING = {"job", "datalist", "cache", "network_def", "network", "networks", "history", "held_out_dice"}
_WIRING |= {"train", "validate", "initialize", "training", "run"}

# The key under which a resumed run lists its earlier defaults, so that they do not count as the user's choice.
_RESTORED = "restored_defaults"

# Format 1 stored the values of some options and no config. These are its defaults, and what it did not have.
_FORMAT_1_DEFAULTS = {
    **{"steps_per_epoch": 250, "batch_size": 4, "patch_size": [64] * 3, "folds": 10, "first_fold": 0, "seed": 0},
    **{"learning_rates::scratch": 0.01, "learning_rates::weights": 0.002, "weight_decay": 0.05, "keep": "last"},
    **{"decay_share": 0.7, "frozen_share": 0.3, "tumour_share": 0.7, "warp_share": 0.25, "low_grade_weight": 2.0},
    **{"sequence_dropout": 0.2, "elastic_mm": 0, "fading_share": 0, "non_enhancing_share": 0},
    **{"synthetic_lesion_share": 0, "white_matter_spot_share": 0},
    **{"aunet::widths": [16, 32, 48, 72], "aunet::encoder_blocks": [1, 1, 2, 1], "aunet::decoder_blocks": [0, 1, 1]},
}


class RunConfig:
    """The config that is being run. MONAI hands its parser to no component, so it is taken from the call stack.

    Attributes:
        settings: every value by its full id, as in ``loss::cross_entropy``.
        chosen: the ids whose values are not those of the bundle's train.json.
    """

    def __init__(self) -> None:
        callers = (frame.f_locals.get("self") for frame, _ in traceback.walk_stack(None))
        self._parser = next(caller for caller in callers if isinstance(caller, ConfigParser))
        bundled = ConfigParser(ConfigParser.load_config_file(CONFIGS / "train.json"))
        bundled.resolve_macro_and_relative_ids()
        # MONAI respells # as :: in a macro's copy only if it parses the config a second time.
        self.settings, defaults = (
            dict(_flatten(json.loads(json.dumps(each.get(), default=str).replace("#", "::"))))
            for each in (self._parser, bundled)
        )
        other = {key for key in self.settings | defaults if self.settings.get(key) != defaults.get(key)}
        self.chosen = sorted(other - {_RESTORED, *self.settings.get(_RESTORED, ())})

    def state(self) -> dict[str, Any]:
        return {"settings": self.settings, "chosen": self.chosen}

    def recipe(self) -> dict[str, Any]:
        """The numeric options, for the weights file. Nothing in it can be a path or a name."""
        options = [key for key in self.settings if "::" not in key and key not in _FREE | _WIRING]
        values = {
            key: self._parser.get_parsed_content(key)
            if key in _FORMAT_1_DEFAULTS or key == "learning_rate"
            else self.settings[key]
            for key in options
        }
        return {key: value for key, value in values.items() if key == "keep" or _is_numeric(value)}

    def restore_defaults(self, checkpoint: Mapping[str, Any]) -> None:
        """Gives each option that the command leaves alone the value that it had when the run began."""
        stored = checkpoint.get("config", {"settings": _FORMAT_1_DEFAULTS, "chosen": []})
        untouched = (stored["settings"].keys() & self.settings.keys()) - {*self.chosen, *stored["chosen"]}
        earlier = {key: stored["settings"][key] for key in untouched if _top(key) not in _FREE | _WIRING}
        if changed := {
            key: value for key, value in earlier.items() if value != self.settings[key] and _is_safe((key, value))
        }:
            logger.info("the run keeps its earlier defaults of %s", ", ".join(sorted(changed)))
            self._parser.update({**changed, _RESTORED: sorted(changed)})
            self._parser.parse()

    def differences(self, checkpoint: Mapping[str, Any]) -> list[str]:
        """The ids that this command or the run's first one set, and on which they differ."""
        if (stored := checkpoint.get("config")) is None:
            recipe = self.recipe()
            return [key for key, value in checkpoint["identity"].items() if key in recipe and recipe[key] != value]
        chosen = sorted(key for key in {*self.chosen, *stored["chosen"]} if _top(key) not in _FREE)
        return [key.replace("::", "#") for key in chosen if self.settings.get(key) != stored["settings"].get(key)]


def restore_defaults(output_dir: PathLike | None) -> None:
    """The first step of a training, before any component is built."""
    path = output_dir and output_folder(output_dir) / CHECKPOINT_NAME
    if isinstance(path, Path) and path.exists() and (checkpoint := read_checkpoint(path))["epoch"]:
        RunConfig().restore_defaults(checkpoint)


def _flatten(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in config.items():
        if isinstance(value, dict) and value:
            yield from _flatten(value, f"{prefix}{name}::")
        else:
            yield prefix + name, value


def _top(key: str) -> str:
    return key.partition("::")[0]


def _is_numeric(value: Any) -> bool:
    return all(map(_is_numeric, value)) if isinstance(value, list | tuple) else isinstance(value, int | float)


def _is_safe(entry: tuple[str, Any]) -> bool:
    """Whether a value from a checkpoint can make MONAI run nothing but this project's networks and training parts."""
    key, value = entry
    if isinstance(value, dict | list):
        return all(map(_is_safe, value.items() if isinstance(value, dict) else (("", each) for each in value)))
    if key.endswith("_target_"):
        return str(value).rpartition(".")[0] in ("custom_nets.networks", "custom_nets.training")
    return not str(value).startswith(("$", "%"))
