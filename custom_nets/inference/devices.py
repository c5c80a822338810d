"""The device to compute on, and the other processes of a ``torchrun`` job."""

import os
from collections.abc import Sequence

import ignite.distributed as idist
import torch

from custom_nets.core.errors import InputError
from custom_nets.core.options import switch


def choose_device(name: str | torch.device) -> torch.device:
    """``"auto"`` is this process's GPU if there is one, or else the CPU."""
    if name == "auto":
        name = f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if torch.cuda.is_available() else "cpu"
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, TypeError) as error:
        raise InputError(f"there is no device {name!r} here; use --device cpu") from error


def wants_bfloat16(option: bool | str) -> bool:
    """``"auto"`` is whether the CPU multiplies bfloat16 itself. Emulated, it is slower than float32."""
    return bool(torch.cpu.get_capabilities().get("avx512_bf16")) if option == "auto" else switch(option, "--bfloat16")


def join_process_group(device: str | torch.device) -> None:
    """Under ``torchrun``, and otherwise does nothing."""
    if torch.distributed.is_available() and torch.distributed.is_torchelastic_launched():
        if torch.distributed.is_initialized():
            return
        if (device := choose_device(device)).type == "cuda":
            torch.cuda.set_device(device)
        # Slurm's task is torchrun itself. Ignite would take that task's rank for this process's.
        slurm = {name: os.environ.pop(name) for name in ["SLURM_JOB_ID"] if name in os.environ}
        idist.initialize("nccl" if device.type == "cuda" else "gloo")
        os.environ.update(slurm)


def own_share[T](studies: Sequence[T]) -> Sequence[T]:
    """Under ``torchrun``, the studies that fall to this process; otherwise all."""
    return studies[idist.get_rank() :: idist.get_world_size()]


def gather[T](share: T) -> list[T]:
    """Every process's ``share``, by rank. It returns when all have called it."""
    shares = [share] * idist.get_world_size()
    if len(shares) > 1:
        torch.distributed.all_gather_object(shares, share)
    return shares
