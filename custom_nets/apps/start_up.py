"""Importing MONAI without what it would load in vain. This changes the whole process, so only the commands do it."""

import gc
import importlib
import sys
from types import SimpleNamespace
from typing import Any

# MONAI loads each of these that is installed, for features that none of our configs for inference uses.
_UNUSED = (
    *("pandas", "matplotlib", "sklearn", "scipy.signal", "pydicom", "h5py", "lmdb", "openslide", "tifffile"),
    *("tensorboard", "tensorboardX", "tensorflow", "mlflow", "transformers", "torchvision", "onnx", "onnxruntime"),
    *("gdown", "huggingface_hub"),
)
# Ignite imports most of torch's code for sharding, only to recognise one optimiser when it saves a checkpoint.
_STAND_INS: dict[str, Any] = dict.fromkeys(_UNUSED) | {
    "torch.distributed.optim": SimpleNamespace(ZeroRedundancyOptimizer=type("ZeroRedundancyOptimizer", (), {}))
}


def import_quickly(*modules: str, lean: bool) -> None:
    """Imports MONAI, then the ``modules``. With ``lean``, MONAI takes some optional libraries for absent."""
    hidden = {name: stand_in for name, stand_in in _STAND_INS.items() if lean and name not in sys.modules}
    # Imports make a million objects and no garbage, yet the collector would search them again and again, and at exit.
    gc.disable()
    sys.modules.update(hidden)
    try:
        importlib.import_module("monai.bundle")
    finally:
        for name in hidden:
            del sys.modules[name]
    for name in modules:
        importlib.import_module(name)
    gc.freeze()
    gc.enable()
