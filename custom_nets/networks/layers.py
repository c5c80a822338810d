"""What both papers' networks are built from. Tensors are (batch, channels, x, y, z)."""

from monai.networks.layers import get_norm_layer
from torch import Tensor, nn


def total(terms: list[Tensor]) -> Tensor:
    """``sum(terms)`` in a form that TorchScript accepts."""
    result = terms[0]
    for term in terms[1:]:
        result = result + term
    return result


class Unit(nn.Module):
    """A linear operation, a normalisation (``"batch"``, ``"instance"`` or a module), and by default ReLU."""

    def __init__(
        self, linear: nn.Module, channels: int, norm: str | nn.Module, activation: nn.Module | None = None
    ) -> None:
        super().__init__()
        self.linear = linear
        self.norm: nn.Module = get_norm_layer((norm, {"affine": True}), 3, channels) if isinstance(norm, str) else norm
        self.activation = activation or nn.ReLU(inplace=True)

    def forward(self, features: Tensor) -> Tensor:
        return self.activation(self.norm(self.linear(features)))
