"""The TensorFlow checkpoints of github.com/taigw/brats17, as a cascade of ours. Needs ``[cascade-import]``."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from custom_nets.core.errors import InputError, first_line
from custom_nets.networks.cascade.anisotropic import AnisotropicNet, DilatedResidual
from custom_nets.networks.cascade.member import Cascade
from custom_nets.networks.cascade.multi_view import VIEW_ORDERS, MultiView
from custom_nets.networks.ensemble import Ensemble
from custom_nets.networks.layers import Unit

_STAGE_NAMES = ("wt", "tc", "en")
_VIEW_NAMES = {"axial": "", "sagittal": "sg", "coronal": "cr"}


def read_cascade_checkpoints(folder: Path, views: Sequence[str] = tuple(VIEW_ORDERS)) -> Ensemble:
    cascade = Cascade(MultiView(144, views), MultiView(96, views), MultiView(64, views, {"downsamples_twice": False}))
    for name, stage in zip(_STAGE_NAMES, cascade.stages(), strict=True):
        for view, net in zip(stage.views, stage.view_nets(), strict=True):
            _load_checkpoint(net.network, folder, name, view)
    ensemble = Ensemble([cascade])
    ensemble.training_record = {"runs": [{"imported": "github.com/taigw/brats17"}]}
    return ensemble


def _load_checkpoint(network: AnisotropicNet, folder: Path, stage: str, view: str) -> None:
    """Sets every parameter. The checkpoints' running statistics were never updated, and are not read."""
    name = f"msnet_{stage}32{_VIEW_NAMES[view]}"
    if len(indexes := sorted(folder.glob(f"{name}_*.ckpt.index"))) != 1:
        raise InputError(f"{folder} should hold one {name}_*.ckpt.index; give the folder model17 of taigw/brats17")
    import tensorflow as tf

    try:
        reader = tf.train.load_checkpoint(str(indexes[0].with_suffix("")))
        keys = {key.partition("/")[2]: key for key in reader.get_variable_to_shape_map()}
        for key, parameter in _parameters(network):
            stored: np.ndarray = reader.get_tensor(keys[key])
            parameter.data.copy_(torch.from_numpy(stored.transpose(4, 3, 0, 1, 2) if stored.ndim == 5 else stored))
    except (tf.errors.OpError, ValueError, LookupError, RuntimeError) as error:
        raise InputError(f"{indexes[0]} or its data is damaged ({first_line(error)}); download it again") from error


def _parameters(network: AnisotropicNet) -> Iterator[tuple[str, Tensor]]:
    """Each of our parameters with its name in the checkpoint."""
    for number, stage in enumerate(network.stages, start=1):
        layers = list(stage.get_submodule("within").children())
        for index, block in enumerate((layer for layer in layers if isinstance(layer, DilatedResidual)), start=1):
            scope = f"block{number}_{index}"
            yield from _activation(f"{scope}/bn_0", f"{scope}/prelu_acti_0", block.entry)
            yield from _activation(f"{scope}/bn_1", f"{scope}/prelu_acti_1", block.first)
            yield f"{scope}/conv_0/w", _kernel(block.first)
            yield f"{scope}/conv_1/w", _kernel(block.second)
        for name, layer in ((f"fuse{number}", stage.fuse), ("downsample1", stage.down), ("downsample2", layers[0])):
            if isinstance(layer, Unit):
                yield from _layer(name, "conv", layer)
    for number, head in enumerate(network.heads, start=1):
        for index, layer in enumerate(head.children(), start=1):
            if isinstance(layer, Unit):
                yield from _layer(f"pred_up{number}_{index}" if number > 1 else "pred_up1", "deconv", layer)
            else:
                yield "pred1/w", _kernel(layer)
    yield "final_pred/w", _kernel(network.output)


def _layer(name: str, kind: str, unit: Unit) -> Iterator[tuple[str, Tensor]]:
    yield f"{name}_bn_prelu/{kind}_/w", _kernel(unit)
    yield from _activation(f"{name}_bn_prelu/bn_", f"{name}_bn_prelu/prelu_acti_", unit)


def _activation(norm: str, prelu: str, unit: Unit) -> Iterator[tuple[str, Tensor]]:
    yield f"{norm}/gamma", unit.get_parameter("norm.weight")
    yield f"{norm}/beta", unit.get_parameter("norm.bias")
    yield f"{prelu}/alpha", unit.get_parameter("activation.weight")


def _kernel(module: nn.Module) -> Tensor:
    (kernel,) = (parameter for parameter in module.parameters() if parameter.ndim == 5)
    return kernel
