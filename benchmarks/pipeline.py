"""The inference config's own parts, for benchmarks that look between its steps."""

from typing import Any

from monai.bundle import ConfigParser

from custom_nets.core.memory import keep_freed_memory
from custom_nets.files import CONFIGS


def inference_config(**options: Any) -> ConfigParser:
    parser = ConfigParser(ConfigParser.load_config_file(CONFIGS / "inference.json"))
    parser.update({name: value for name, value in options.items() if value is not None})
    keep_freed_memory()
    return parser
