"""The weights file: the ensemble's flat state dict, with kernels as float16 where that loses nothing."""

import hashlib
import io
import pickle
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn

from custom_nets.core.errors import InputError, first_line
from custom_nets.core.options import PathLike, user_path
from custom_nets.core.writing import replacing
from custom_nets.files import BUNDLE_ROOT
from custom_nets.networks.description import rebuild
from custom_nets.networks.ensemble import Ensemble, decode_description
from custom_nets.studies.reading.images import is_lfs_pointer

WEIGHTS_NAME = "model.pt"


def save_ensemble(ensemble: Ensemble, path: Path, round_kernels: bool = False) -> None:
    """With ``round_kernels`` the kernels become float16 even where that changes them, which halves the file."""

    def compact(tensor: torch.Tensor) -> torch.Tensor:
        is_kernel = tensor.is_floating_point() and tensor.ndim > 1
        return tensor.half() if is_kernel and (round_kernels or torch.equal(tensor.half().float(), tensor)) else tensor

    with replacing(path) as file:
        torch.save({name: compact(each).cpu().contiguous() for name, each in ensemble.state_dict().items()}, file)


def load_ensemble(
    weights: PathLike | Sequence[PathLike] | None,
    plug_ins: Sequence[nn.Module] = (),
    bundle_root: PathLike = BUNDLE_ROOT,
) -> Ensemble:
    """The members of one or more weights files or run folders, loaded strictly, as one ensemble.

    Args:
        weights: ``None`` is the file of the bundle at ``bundle_root``.
        plug_ins: members that hold the other libraries' networks which a file names.
    """
    weights = _bundled_weights(user_path(bundle_root, "--bundle_root")) if weights is None else weights
    listed = weights if isinstance(weights, list | tuple) else [weights]
    parts = [_load_file(user_path(path, "--weights"), plug_ins) for path in listed]
    if len(parts) == 1:
        return parts[0]
    ensemble = Ensemble([member for part in parts for member in part.member_list()])
    records = [part.training_record for part in parts]
    ensemble.training_record = {
        "runs": [run for record in records for run in record.get("runs", [])],
        "patients": sorted({patient for record in records for patient in record.get("patients", [])}),
        "regions": min((part.learned_regions() for part in parts), key=len),
    }
    # A part's calibration says nothing of the whole. Post-processing stays, if all the parts agree on it.
    thresholds = [part.fitted.get("thresholds") for part in parts]
    if thresholds[0] and thresholds.count(thresholds[0]) == len(parts):
        ensemble.fitted = {"thresholds": thresholds[0]}
    ensemble.sources = [source for part in parts for source in part.sources]
    return ensemble.eval()


def rebuild_ensemble(state: dict[str, Any], plug_ins: Sequence[nn.Module]) -> Ensemble:
    """The ensemble that a state dict describes, with its weights."""
    members = decode_description(state["_extra_state"])["members"]
    ensemble = Ensemble(rebuild(members, nn.ModuleList(plug_ins).modules()))
    ensemble.load_state_dict(state, strict=True)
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


def _bundled_weights(root: Path) -> Path:
    if not (path := root / "models" / WEIGHTS_NAME).is_file():
        right = root / "bundle" if (root / "bundle" / "models").is_dir() else BUNDLE_ROOT
        raise InputError(
            f"{root} has no models/{WEIGHTS_NAME}; give --bundle_root the bundle's folder, such as {right}"
        )
    return path


def _load_file(path: Path, plug_ins: Sequence[nn.Module]) -> Ensemble:
    path = path / WEIGHTS_NAME if path.is_dir() else path
    if not path.is_file():
        raise InputError(f"there are no weights at {path}; give --weights a run folder or its {WEIGHTS_NAME}")
    state, digest = read_tensors(path)
    try:
        if not isinstance(state, dict) or "_extra_state" not in state:
            raise InputError(f"it does not describe its networks; use the {WEIGHTS_NAME} of a training run")
        ensemble = rebuild_ensemble(state, plug_ins)
        if not all(tensor.isfinite().all() for tensor in ensemble.state_dict().values()):
            raise InputError("it holds NaN or infinite weights; train again")
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except (RuntimeError, ValueError, LookupError, TypeError) as error:
        raise InputError(f"{path} does not match its own description ({first_line(error)}); copy it again") from error
    ensemble.sources = [{"file": str(path), "sha256": digest}]
    return ensemble.eval()
