"""The inference config's own parts, for benchmarks that look between its steps."""

from typing import Any

from monai.bundle import ConfigParser

from custom_nets.api import CONFIGS


def inference_config(**options: Any) -> ConfigParser:
    parser = ConfigParser(ConfigParser.load_config_file(CONFIGS / "inference.json"))
    parser.update({name: value for name, value in options.items() if value is not None})
    parser.get_parsed_content("initialize")
    return parser
