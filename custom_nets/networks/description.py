"""Networks that record their constructor arguments, so that a weights file can rebuild them."""

import functools
import inspect
import json
from typing import Any, ClassVar

from torch import nn


class Described(nn.Module):
    """A module that :func:`describe` can write as JSON and :func:`rebuild` can construct again.

    Weights files store the class's name and arguments: neither may be renamed once released.
    """

    __jit_ignored_attributes__: ClassVar[list[str]] = ["arguments"]
    arguments: dict[str, Any]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        construct = cls.__init__

        @functools.wraps(construct)
        def construct_and_record(self: Described, *args: Any, **kwargs: Any) -> None:
            construct(self, *args, **kwargs)
            call = inspect.signature(construct).bind(self, *args, **kwargs)
            call.apply_defaults()
            self.arguments = json.loads(json.dumps(dict(list(call.arguments.items())[1:]), default=describe))

        cls.__init__ = construct_and_record  # type: ignore[method-assign]
        if cls.__module__.startswith("custom_nets."):
            _OWN_CLASSES[cls.__name__] = cls


# The only classes that a weights file can name. It never causes an import.
_OWN_CLASSES: dict[str, type[Described]] = {}


class NotRebuildable(Exception):
    """The description holds a class that only a config can supply. The message is its name."""


def describe(module: nn.Module) -> dict[str, Any]:
    """``{"class": name, "arguments": {...}}`` for our modules, and the class's name alone for a plug-in."""
    kind = type(module)
    if isinstance(module, Described) and _OWN_CLASSES.get(kind.__name__) is kind:
        return {"class": kind.__name__, "arguments": module.arguments}
    return {"class": f"{kind.__module__}.{kind.__name__}"}


def rebuild(description: Any) -> Any:
    """The inverse of :func:`describe`, with fresh random weights."""
    if isinstance(description, list):
        return [rebuild(item) for item in description]
    if not isinstance(description, dict):
        return description
    if "class" not in description:
        return {name: rebuild(value) for name, value in description.items()}
    if description["class"] not in _OWN_CLASSES:
        raise NotRebuildable(description["class"])
    return _OWN_CLASSES[description["class"]](**rebuild(description["arguments"]))
