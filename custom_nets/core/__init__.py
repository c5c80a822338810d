"""Sequences, regions, label schemes, errors, option checks and masks. Nothing here needs torch."""

from custom_nets.core.errors import InputError
from custom_nets.core.options import amount, choice, count, names, output_folder, require, require_extra, switch
from custom_nets.core.sequences import wanted_sequences

__all__ = [
    "InputError",
    "amount",
    "choice",
    "count",
    "names",
    "output_folder",
    "require",
    "require_extra",
    "switch",
    "wanted_sequences",
]
