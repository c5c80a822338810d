"""Writes the mean of several epochs' weights: average.py OUTPUT WEIGHTS ..."""

import sys
from pathlib import Path

from torch.optim.swa_utils import AveragedModel

from custom_nets.networks import Ensemble, load_ensemble, save_ensemble

if __name__ == "__main__":
    members = load_ensemble(sys.argv[2:]).member_list()
    average = AveragedModel(members[0])
    for member in members:
        average.update_parameters(member)
    save_ensemble(Ensemble([average.module]), Path(sys.argv[1]))
