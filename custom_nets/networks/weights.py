"""The weights file: the ensemble's flat state dict, with kernels as float16 by default."""

import hashlib
import io
import pickle
import zipfile
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch

from custom_nets.errors import InputError, first_line
from custom_nets.files import replacing
from custom_nets.networks.description import rebuild
from custom_nets.networks.ensemble import Ensemble, decode_description
from custom_nets.options import PathLike, user_path
from custom_nets.studies.images import is_lfs_pointer

WEIGHTS_NAME, CHECKPOINT_NAME = "model.pt", "checkpoint.pt"


def save_ensemble(ensemble: Ensemble, path: Path, kernels: torch.dtype = torch.float16) -> None:
    state = {
        name: (tensor.to(kernels) if tensor.is_floating_point() and tensor.ndim > 1 else tensor).cpu().contiguous()
        for name, tensor in ensemble.state_dict().items()
    }
    with replacing(path) as file:
        torch.save(state, file)


def load_ensemble(
    weights: PathLike | Sequence[PathLike] | None,
    network_def: Ensemble | None = None,
    bundle_root: PathLike | None = None,
) -> Ensemble:
    """The members of one or more weights files or run folders, loaded strictly, as one ensemble.

    Args:
        weights: ``None`` loads the bundle's own file into a copy of ``network_def``.
        network_def: the config's networks, from which a file's plug-ins are copied too.
    """
    if weights is None:
        return _load_file(user_path(bundle_root, "--bundle_root") / "models", network_def, rebuilding=False)
    listed = weights if isinstance(weights, list | tuple) else [weights]
    parts = [_load_file(user_path(path, "--weights"), network_def, rebuilding=True) for path in listed]
    if len(parts) == 1:
        return parts[0]
    # What was fitted to a part says nothing of the whole, so it is left behind.
    ensemble = Ensemble([member for part in parts for member in part.member_list()])
    records = [part.training_record for part in parts]
    ensemble.training_record = {
        "runs": [run for record in records for run in record.get("runs", [])],
        "patients": sorted({patient for record in records for patient in record.get("patients", [])}),
    }
    ensemble.sources = [source for part in parts for source in part.sources]
    return ensemble


def read_tensors(path: Path) -> tuple[Any, str]:
    """A torch file's contents, loaded without running any code, and its SHA-256."""
    if is_lfs_pointer(path):
        raise InputError(f"{path} is a Git LFS pointer, not weights; run git lfs pull")
    try:
        content = path.read_bytes()
        # Torch does not read the checksums that it writes.
        if zipfile.ZipFile(io.BytesIO(content)).testzip():
            raise zipfile.BadZipFile("its checksum is wrong")
        return torch.load(io.BytesIO(content), "cpu", weights_only=True), hashlib.sha256(content).hexdigest()
    except pickle.UnpicklingError as error:
        raise InputError(f"{path} holds more than tensors; use the {WEIGHTS_NAME} of a training run") from error
    except (OSError, RuntimeError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is damaged or is not a weights file ({first_line(error)}); copy it again") from error


def rebuilt(state: dict[str, Any], network_def: Ensemble | None) -> Ensemble:
    """The ensemble that a state dict describes, not yet loaded."""
    members = decode_description(state["_extra_state"])["members"]
    return Ensemble(rebuild(members, network_def.modules() if network_def else ()))


def _load_file(path: Path, network_def: Ensemble | None, rebuilding: bool) -> Ensemble:
    path = path / WEIGHTS_NAME if path.is_dir() else path
    if not path.is_file():
        raise InputError(f"there are no weights at {path}; give --weights a run folder or its {WEIGHTS_NAME}")
    state, digest = read_tensors(path)
    try:
        if not isinstance(state, dict) or "_extra_state" not in state:
            raise InputError(f"it does not describe its networks; use the {WEIGHTS_NAME} of a training run")
        ensemble = rebuilt(state, network_def) if rebuilding or network_def is None else deepcopy(network_def)
        ensemble.load_state_dict(state, strict=True)
        if not all(tensor.isfinite().all() for tensor in ensemble.state_dict().values()):
            raise InputError("it holds NaN or infinite weights; train again")
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except (RuntimeError, ValueError, LookupError, TypeError) as error:
        raise InputError(f"{path} does not match its own description ({first_line(error)}); copy it again") from error
    ensemble.sources = [{"file": str(path), "sha256": digest}]
    return ensemble.eval()
