"""The ensemble as one module, whose state dict describes itself."""

import json
from collections.abc import Collection, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from custom_nets.core.errors import InputError
from custom_nets.core.labels import REGIONS
from custom_nets.core.sequences import SEQUENCES
from custom_nets.networks.description import agrees, describe
from custom_nets.networks.layers import total
from custom_nets.networks.member import Member

# Format 2 has more post-processing rules, and calibrations that say which settings they hold for.
FORMAT_VERSION = 2
PREPROCESSING = {
    "sequences": list(SEQUENCES),
    "orientation": "RAS",
    "spacing_mm": 1.0,
    "intensity": "z-score in the brain, zero outside",
    "regions": list(REGIONS),
}
# MONAI's loaders skip a tensor whose shape differs from the module's, so descriptions are padded to one size.
_DESCRIPTION_BYTES = 1 << 16
# These change how a member is run, not what its weights mean.
_FREE_ARGUMENTS = ("window", "overlap")


class Ensemble(nn.Module):
    """The mean of the members' probabilities: (batch, 4, x, y, z) to (batch, 3, x, y, z).

    Attributes:
        training_record: how the weights came about, with a digest of each patient that they learned from.
        fitted: what was fitted to the ensemble as a whole, after training: thresholds and calibration.
        optimised_for: the device, once the networks have taken their form for inference on it.
    """

    __jit_ignored_attributes__: ClassVar[list[str]] = ["training_record", "fitted", "sources", "optimised_for"]

    def __init__(self, members: Sequence[Member]) -> None:
        super().__init__()
        if not members or not all(isinstance(member, Member) for member in members):
            raise InputError("an ensemble needs members; list them as in --members \"['%member_3d']\"")
        self.members = nn.ModuleList(members)
        self.training_record: dict[str, Any] = {}
        self.fitted: dict[str, Any] = {}
        self.sources: list[dict[str, str]] = []
        self.optimised_for: torch.device | None = None

    def forward(self, image: Tensor) -> Tensor:
        return total([member(image) for member in self.members]) / len(self.members)

    def member_list(self) -> list[Member]:
        return [member for member in self.members if isinstance(member, Member)]

    def members_for(self, sequences: Collection[str]) -> list[Member]:
        """The members that were trained for these sequences."""
        if not (able := [member for member in self.member_list() if member.accepts(sequences)]):
            needed = ",".join(self.member_list()[0].sequences)
            raise InputError(f"these weights need {needed}, not {','.join(sequences)}; choose other --weights")
        return able

    def learned_regions(self) -> tuple[str, ...]:
        """Weights that saw only masks of the whole tumour know nothing of its parts."""
        return tuple(self.training_record.get("regions", REGIONS))

    def get_extra_state(self) -> Tensor:
        description = {
            "format": FORMAT_VERSION,
            "preprocessing": PREPROCESSING,
            "members": [describe(member) for member in self.members],
            "training": self.training_record,
            "fitted": self.fitted,
        }
        text = json.dumps(description, separators=(",", ":")).encode()
        return torch.frombuffer(bytearray(text + b" " * (-len(text) % _DESCRIPTION_BYTES)), dtype=torch.uint8)

    def set_extra_state(self, state: Tensor) -> None:
        """Refuses other members' weights even when loading is not strict, which would leave these ones random."""
        description = decode_description(state)
        if not agrees(description["members"], list(map(describe, self.members)), _FREE_ARGUMENTS):
            raise InputError("the weights belong to other networks than the config's; name them by --weights")
        self.training_record, self.fitted = description["training"], description["fitted"]


def decode_description(state: Tensor) -> dict[str, Any]:
    description = json.loads(state.cpu().numpy().tobytes())
    if description["format"] > FORMAT_VERSION or description["preprocessing"] != PREPROCESSING:
        raise InputError("the weights come from a newer release; upgrade gliomaseg")
    return description
