"""Estimates the running statistics that ``gliomaseg import-cascade`` gives the authors' checkpoints.

python tools/fit_cascade_statistics.py MODEL17 TRAINING_CASES
"""

import sys
from pathlib import Path

import numpy as np
import torch

from custom_nets.importing.cascade import STATISTICS_FILE, imported_cascade, statistics
from custom_nets.process import keep_freed_memory

if __name__ == "__main__":
    keep_freed_memory()
    (cascade,) = imported_cascade(Path(sys.argv[1]), cases=sys.argv[2]).members
    np.savez(STATISTICS_FILE, **{name: torch.cat(buffers).numpy() for name, buffers in statistics(cascade).items()})
