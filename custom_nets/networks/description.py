"""Networks that record their constructor arguments, so that a weights file can rebuild them."""

import functools
import inspect
import itertools
import json
from collections import defaultdict
from collections.abc import Container, Iterable
from copy import deepcopy
from typing import Any, ClassVar

from torch import nn

from custom_nets.core.errors import InputError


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

        cls.__init__ = construct_and_record  # type: ignore[method-assign, assignment]
        if cls.__module__.startswith("custom_nets."):
            _OWN_CLASSES[cls.__name__] = cls


# The only classes that a weights file can name. It never causes an import.
_OWN_CLASSES: dict[str, type[Described]] = {}


def describe(module: nn.Module) -> dict[str, Any]:
    """``{"class": name, "arguments": {...}}`` for our modules, and the class's name alone for a plug-in."""
    kind = type(module)
    if isinstance(module, Described) and _OWN_CLASSES.get(kind.__name__) is kind:
        return {"class": kind.__name__, "arguments": module.arguments}
    return {"class": f"{kind.__module__.partition('.')[0]}.{kind.__name__}"}


def rebuild(description: Any, plug_ins: Iterable[nn.Module] = ()) -> Any:
    """The inverse of :func:`describe`. A plug-in is a copy of one of its class among ``plug_ins``, taken in turn."""
    by_class = defaultdict(list)
    for module in plug_ins:
        by_class[describe(module)["class"]].append(module)
    supplies = {name: itertools.cycle(modules) for name, modules in by_class.items()}

    def built(part: Any) -> Any:
        if isinstance(part, list):
            return list(map(built, part))
        if not isinstance(part, dict):
            return part
        if "class" not in part:
            return {name: built(value) for name, value in part.items()}
        if part["class"] in _OWN_CLASSES:
            return _OWN_CLASSES[part["class"]](**built(part["arguments"]))
        if part["class"] not in supplies:
            raise InputError(f"it holds a {part['class']}; add the config that defines that network")
        return deepcopy(next(supplies[part["class"]]))

    return built(description)


def agrees(stored: Any, own: Any, free: Container[str] = ()) -> bool:
    """Whether a ``stored`` description fits our ``own``. Keys that are ``free``, or newer than it, do not count."""
    if isinstance(stored, dict) and isinstance(own, dict):
        return all(key in free or agrees(value, own.get(key), free) for key, value in stored.items())
    if isinstance(stored, list) and isinstance(own, list):
        return len(stored) == len(own) and all(agrees(*pair, free) for pair in zip(stored, own, strict=True))
    return stored == own
