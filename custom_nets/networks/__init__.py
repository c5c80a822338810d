"""The networks of both papers, the members that wrap them, the ensemble and its weights file."""

from custom_nets.networks.aunet.network import AUNet
from custom_nets.networks.cascade.member import Cascade
from custom_nets.networks.cascade.multi_view import MultiClassMember, MultiView
from custom_nets.networks.ensemble import Ensemble
from custom_nets.networks.member import Member, WindowedMember
from custom_nets.networks.weights import load_ensemble, save_ensemble

__all__ = [
    "AUNet",
    "Cascade",
    "Ensemble",
    "Member",
    "MultiClassMember",
    "MultiView",
    "WindowedMember",
    "load_ensemble",
    "save_ensemble",
]
