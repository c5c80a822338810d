"""The preparation that ``raw.json`` wires, for other configs. MONAI's macros cannot name a file beside their own."""

from collections.abc import Callable

from monai.bundle import ConfigParser

from custom_nets.files import CONFIGS


def raw_preprocessing(skip_checks: bool = False) -> Callable:
    """From a raw ``study`` to its checked ``scan`` and ``image``, exactly as for segmenting."""
    parser = ConfigParser(ConfigParser.load_config_files([CONFIGS / "inference.json", CONFIGS / "raw.json"]))
    parser["skip_checks"] = skip_checks
    return parser.get_parsed_content("preprocessing")
