"""Writes the first shipped member as WORK/shipped0.pt.

python first_member.py WORK
"""

import sys
from pathlib import Path

from custom_nets.networks import Ensemble, load_ensemble, save_ensemble

if __name__ == "__main__":
    save_ensemble(Ensemble(load_ensemble(None).member_list()[:1]), Path(sys.argv[1]) / "shipped0.pt")
