"""Checks on the values of config options, which the bundle's command line passes on as it guessed them."""

import importlib.util
import os
from collections.abc import Mapping
from pathlib import Path

from custom_nets.core.errors import InputError

PathLike = str | os.PathLike[str]


def user_path(value: object, flag: str) -> Path:
    """An absolute path. The command line turns ``2021_01`` into the number 202101, which cannot be undone."""
    if value is None:
        raise InputError(f"{flag} is required")
    if not isinstance(value, str | os.PathLike) or not os.fspath(value):
        raise InputError(f"{flag} arrived as {value!r}, which is not a path; start the path with ./")
    return Path(os.path.abspath(os.path.expanduser(value)))


def require(**paths: object) -> None:
    """A config's parts can be built without its paths, as MONAI's checks do; only running it needs them."""
    for name, value in paths.items():
        user_path(value, f"--{name}")


def require_module(module: str, install_command: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise InputError(f"this needs {module}; in the project's folder, run {install_command}")


def require_extra(module: str, extra: str) -> None:
    require_module(module, f"pip install '.[{extra}]'")


def output_folder(value: object, flag: str = "--output_dir") -> Path:
    """A folder that can be written to. It is not made yet, so that bad input leaves nothing behind."""
    folder = user_path(value, flag)
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(f"cannot write to {folder}; give {flag} a folder that you can write to")
    return folder


def new_file(value: object, flag: str = "--output_file") -> Path:
    """A file that does not exist yet, in a folder that can be written to."""
    if (path := user_path(value, flag)).exists():
        raise InputError(f"{path} exists already; give {flag} a new file")
    return output_folder(path.parent, flag) / path.name


def choice[T](options: Mapping[str, T], name: object, flag: str) -> T:
    if (key := str(selected(name)).lower()) not in options:
        raise InputError(f"{flag} is {name!r}; choose one of {', '.join(options)}")
    return options[key]


def switch(value: object, flag: str) -> bool:
    """The command line leaves ``false`` as text, which Python would take for true."""
    return choice({"true": True, "false": False, "1": True, "0": False}, value, flag)


def count(value: object, flag: str, least: int = 1) -> int:
    if not isinstance(value, int) or isinstance(value, bool) or value < least:
        raise InputError(f"{flag} is {value!r}; give a whole number of at least {least}")
    return value


def amount(value: object, flag: str) -> float:
    if not isinstance(value, int | float) or isinstance(value, bool) or not value >= 0:
        raise InputError(f"{flag} is {value!r}; give a number that is not negative")
    return value


def names(value: object) -> list[str]:
    """``"a,b"`` or a list of names."""
    return [str(name).strip().lower() for name in (value if isinstance(value, list | tuple) else str(value).split(","))]


def selected(value: object) -> object:
    """MONAI Label offers a list of choices, and passes on the list itself if the client chose none."""
    return next(iter(value), None) if isinstance(value, list) else value
