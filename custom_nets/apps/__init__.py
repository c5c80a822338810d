"""The console command, the Python calls and the MONAI Label app. Each runs the bundle's configs."""

from custom_nets.apps.bundle_command import prepare_bundle_command
from custom_nets.apps.set_aside import calibrate_run

__all__ = ["calibrate_run", "prepare_bundle_command"]
