"""The file from which a run resumes."""

from pathlib import Path
from typing import Any

from custom_nets.core.errors import InputError
from custom_nets.networks.weights import read_tensors

CHECKPOINT_NAME = "checkpoint.pt"
# Format 2 adds the run's config.
CHECKPOINT_FORMAT = 2


def read_checkpoint(path: Path) -> dict[str, Any]:
    stored = read_tensors(path)[0]
    if not isinstance(stored, dict) or stored.get("format") not in range(1, CHECKPOINT_FORMAT + 1):
        raise InputError(f"{path} is not a run that this release can resume; choose another --output_dir")
    return stored
