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


# These may differ when a run resumes. Cases and starting weights are compared by their content.
_PATHS = {"dataset_dir", "output_dir", "bundle_root", "weights", "finetune", "label_scheme", "channel_order"}
_FREE = _PATHS | {"skip_checks", "degraded_copies", "selection", "device", "bfloat16", "workers", "imports", "_meta_"}
_ADJUSTABLE = {"epochs", "val_interval"}
# These connect this release's classes, so their defaults are always this release's.
_WIRING = {"job", "datalist", "cache", "network_def", "network", "networks", "history", "held_out_dice"}
_WIRING |= {"train", "validate", "initialize", "training", "run"}
# Their values can be references or components.
_COMPUTED = ("learning_rate", "steps_per_epoch", "patch_size")
# The key under which a resumed run lists its earlier defaults, so that they do not count as the user's choice.
_RESTORED = "restored_defaults"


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
        self.settings, defaults = (dict(_flatten(_as_json(each.get()))) for each in (self._parser, bundled))
        other = {key for key in self.settings | defaults if self.settings.get(key) != defaults.get(key)}
        self.chosen = sorted(other - {_RESTORED, *self.settings.get(_RESTORED, ())})

    def state(self) -> dict[str, Any]:
        return {"settings": self.settings, "chosen": self.chosen}

    def recipe(self) -> dict[str, Any]:
        """The numeric options, for the weights file. Nothing in it can be a path or a name."""
        values = self.settings | {key: self._parser.get_parsed_content(key) for key in _COMPUTED}
        options = (key for key in values if "::" not in key and key not in _FREE | _ADJUSTABLE | _WIRING)
        return {key: _as_json(values[key]) for key in options if key == "keep" or _is_numeric(values[key])}

    def restore_defaults(self, checkpoint: Mapping[str, Any]) -> None:
        """Gives each option that the command leaves alone the value that it had when the run began."""
        stored = checkpoint.get("config") or {
            "settings": self._settings_of_format_1(checkpoint["identity"]),
            "chosen": [],
        }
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
        chosen = sorted(key for key in {*self.chosen, *stored["chosen"]} if _top(key) not in _FREE | _ADJUSTABLE)
        return [key.replace("::", "#") for key in chosen if self.settings.get(key) != stored["settings"].get(key)]

    def _settings_of_format_1(self, identity: Mapping[str, Any]) -> dict[str, Any]:
        """That format stored no config, but its members and the values of its main options."""
        later = (
            "elastic_mm",
            "fading_share",
            "non_enhancing_share",
            "synthetic_lesion_share",
            "white_matter_spot_share",
        )
        settings = {**dict.fromkeys(later, 0), "epochs": 40, "val_interval": 1, **identity}
        networks = [member.get("arguments", {}).get("network", {}) for member in identity["set of members"]]
        if all(network.get("class") == "AUNet" for network in networks):
            kinds = ("member_2_5d" if network["arguments"]["views"] else "member_3d" for network in networks)
            settings["members"] = _as_json([self._parser[kind] for kind in kinds])
            settings |= {f"aunet::{name}": value for name, value in networks[0]["arguments"].items()}
        return settings


def restore_defaults(output_dir: PathLike | None) -> None:
    """The first step of a training, before any component is built."""
    path = output_dir and output_folder(output_dir) / CHECKPOINT_NAME
    if isinstance(path, Path) and path.exists() and (checkpoint := read_checkpoint(path))["epoch"]:
        RunConfig().restore_defaults(checkpoint)


def _as_json(config: Any) -> Any:
    """MONAI respells # as :: in a macro's copy only if it parses the config a second time, so this does it always."""
    return json.loads(json.dumps(config, default=str).replace("#", "::"))


def _flatten(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in config.items():
        if isinstance(value, dict) and value:
            yield from _flatten(value, f"{prefix}{name}::")
        elif name != "_desc_":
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
