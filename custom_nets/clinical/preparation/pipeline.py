"""The preparation that ``raw.json`` wires, for other configs. MONAI's macros cannot name a file beside their own."""

from collections.abc import Callable

from monai.bundle import ConfigParser
from monai.transforms import Compose

from custom_nets.files import CONFIGS
from custom_nets.inference.keys import StudyData


def raw_preprocessing(skip_checks: bool = False) -> Callable:
    """From a raw ``study`` to its checked ``scan`` and ``image``, exactly as for segmenting."""
    parser = ConfigParser(ConfigParser.load_config_files([CONFIGS / "inference.json", CONFIGS / "raw.json"]))
    parser["skip_checks"] = skip_checks
    return Compose([parser.get_parsed_content("preprocessing"), _require_planned_sequences])


def _require_planned_sequences(data: StudyData) -> StudyData:
    """Training decides from a study's sequences what it can teach, before any image is read."""
    if data["scan"].images.keys() != data["study"].images.keys():
        raise data["study"].error("its images belie the choice of T1 or T1c; name them in the list's column series")
    return data
