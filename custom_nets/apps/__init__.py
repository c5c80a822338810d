"""The console command, the Python calls and the MONAI Label app. Each runs the bundle's configs."""

from custom_nets.apps.bundle_command import prepare_bundle_command

__all__ = ["prepare_bundle_command"]
