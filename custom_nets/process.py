"""What a config's ``initialize`` does to the process that runs it."""

import ctypes
import os
import platform
import sys
from collections.abc import Sequence
from types import TracebackType
from typing import TypeVar

import ignite.distributed as idist
import torch
from monai.bundle import ConfigParser

from custom_nets.errors import InputError, input_error_behind

T = TypeVar("T")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_BUNDLE_FLAGS = ("run_id", "init_id", "final_id", "meta_file", "config_file", "logging_file", "tracking", "args_file")


def keep_freed_memory() -> None:
    """Glibc returns each large tensor to the system, and faulting its pages in again costs as much as convolving."""
    if platform.libc_ver()[0] == "glibc":
        for parameter in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(parameter, 2**31 - 1)


def return_freed_memory() -> None:
    """Kept memory fragments as brains of different sizes pass, so a cohort gives it back after each."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def chosen_device(name: str | torch.device) -> torch.device:
    """``"auto"`` is this process's GPU if there is one, or else the CPU."""
    if name == "auto":
        name = f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if torch.cuda.is_available() else "cpu"
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, TypeError) as error:
        raise InputError(f"there is no device {name!r} here; use --device cpu") from error


def has_bfloat16() -> bool:
    """Whether the CPU multiplies bfloat16 itself. Emulated, it is slower than float32."""
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def join_process_group(device: torch.device) -> None:
    """Under ``torchrun``, and otherwise does nothing."""
    if torch.distributed.is_available() and torch.distributed.is_torchelastic_launched():
        if device.type == "cuda":
            torch.cuda.set_device(device)
        idist.initialize("nccl" if device.type == "cuda" else "gloo")


def alone(network: T) -> T:
    """Several processes without DistributedDataParallel would each train a network, and all but one be lost."""
    if idist.get_world_size() > 1:
        raise InputError("to train in several processes, add the config multi_gpu_train.json")
    return network


def own_share(studies: Sequence[T]) -> Sequence[T]:
    """Under ``torchrun``, the studies that fall to this process; otherwise all."""
    return studies[idist.get_rank() :: idist.get_world_size()]


def guard_bundle_command() -> None:
    """Under ``python -m monai.bundle``: report bad input in one line, and refuse flags that it would ignore."""
    if getattr(getattr(sys.modules["__main__"], "__spec__", None), "name", None) != "monai.bundle.__main__":
        return
    sys.excepthook = _report
    _check_flags(sys.argv[1:])


def _report(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
    if cause := input_error_behind(error):
        print(cause.report(), file=sys.stderr)
    else:
        sys.__excepthook__(kind, error, traceback)


def _check_flags(words: Sequence[str]) -> None:
    from fire.parser import DefaultParseValue

    flags = {}
    for word, following in zip(words, [*words[1:], ""], strict=True):
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            flags[name.replace("-", "_")] = value if equals else following
    if "config_file" not in flags:
        return
    known = {*ConfigParser.load_config_files(DefaultParseValue(flags["config_file"])), *_BUNDLE_FLAGS}
    for name, value in flags.items():
        if name.replace("::", "#").split("#")[0] not in known:
            raise InputError(f"there is no option --{name}; the options are the config file's top-level keys")
        if "#" in value and not value.startswith(("$", "@", "%", "[", "{")):
            raise InputError(f"MONAI would misread the # in --{name} {value}; use the gliomaseg command for this path")
