"""Writes the first shipped member as WORK/shipped0.pt, and grown copies that compute the same: detail.pt, wider.pt.

python starting_members.py WORK
"""

import sys
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch

from custom_nets.networks import AUNet, Ensemble, WindowedMember, load_ensemble, save_ensemble


def grown(member: Any, **changes: Any) -> WindowedMember:
    """The new channels start at random, and no old channel reads them yet."""
    network = AUNet(**member.network.arguments | changes)
    state, width = network.state_dict(), member.network.arguments["widths"][0]
    for name, old in member.network.state_dict().items():
        if old.ndim == 5:
            state[name][: len(old)] = 0
        state[name][tuple(map(slice, old.shape))] = old
    if network.detail is not None:
        for name in ("of_image.weight", "of_features.weight", "of_features.bias"):
            state[f"detail.{name}"][:width] = 0
        state["detail.of_features.weight"][:width, :, 0, 0, 0] = torch.eye(width)
    return WindowedMember(**deepcopy(member.arguments) | {"network": network})


if __name__ == "__main__":
    first = load_ensemble(None).member_list()[0]
    members = {"shipped0": first, "detail": grown(first, detail_channels=32)}
    for name, each in (members | {"wider": grown(first, widths=[24, 40, 64, 80])}).items():
        save_ensemble(Ensemble([each]), Path(sys.argv[1]) / f"{name}.pt")
