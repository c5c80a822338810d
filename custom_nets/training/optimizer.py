"""Muon for convolutions: in short trainings it gets further than AdamW alone."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from custom_nets.networks.ensemble import Ensemble


def orthogonalise(matrices: Tensor) -> Tensor:
    """``matrices`` (n, rows <= columns) with every singular value moved near 1, by five Newton-Schulz steps."""
    matrices = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    for _ in range(5):
        gram = matrices @ matrices.mT
        matrices = matrices.baddbmm(gram.baddbmm(gram, gram, beta=-4.775, alpha=2.0315), matrices, beta=3.4445)
    return matrices


class ConvolutionMuon(torch.optim.Optimizer):
    """Orthogonalised Nesterov momentum (Muon, Jordan et al. 2024) for spatial kernels, and Adam for the rest.

    ``torch.optim.Muon`` takes matrices only. Updates are scaled to the size of Adam's, so one rate serves both.
    Weight decay is decoupled, and applies to the kernels alone.
    """

    def __init__(self, params: Iterable[Any], lr: float, weight_decay: float = 0.0, momentum: float = 0.9) -> None:
        super().__init__(params, {"lr": lr, "weight_decay": weight_decay, "momentum": momentum})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        """Works on many tensors in each call, since a GPU would otherwise wait for Python."""
        for group in self.param_groups:
            if not (parameters := [each for each in group["params"] if each.grad is not None]):
                continue
            kernels: dict[torch.Size, list[Tensor]] = defaultdict(list)
            others: list[Tensor] = []
            for parameter in parameters:
                if not (state := self.state[parameter]):
                    state.update(step=0, mean=torch.zeros_like(parameter))
                state["step"] += 1
                (kernels[parameter.shape] if _is_spatial_kernel(parameter.shape) else others).append(parameter)
            torch._foreach_lerp_(self._each("mean", parameters), _gradients(parameters), 1 - group["momentum"])
            for alike in kernels.values():
                self._muon(alike, group["lr"], group["momentum"], group["weight_decay"])
            if others:
                self._adam(others, group["lr"], group["momentum"])

    def _muon(self, kernels: list[Tensor], rate: float, momentum: float, weight_decay: float) -> None:
        ahead = torch.stack(torch._foreach_lerp(_gradients(kernels), self._each("mean", kernels), momentum))
        updates = orthogonalise(ahead.flatten(2)).reshape(ahead.shape)
        torch._foreach_mul_(kernels, 1 - rate * weight_decay)
        torch._foreach_sub_(kernels, updates.unbind(), alpha=rate * 0.2 * math.prod(ahead.shape[2:]) ** 0.5)

    def _adam(self, parameters: list[Tensor], rate: float, momentum: float) -> None:
        for parameter in parameters:
            if "square" not in self.state[parameter]:
                self.state[parameter]["square"] = torch.zeros_like(parameter)
        steps, squares = self._each("step", parameters), self._each("square", parameters)
        torch._foreach_lerp_(squares, torch._foreach_pow(_gradients(parameters), 2), 0.01)
        spreads = torch._foreach_sqrt(torch._foreach_div(squares, [1 - 0.99**step for step in steps]))
        torch._foreach_add_(spreads, 1e-8)
        sizes = [-rate / (1 - momentum**step) for step in steps]
        torch._foreach_addcdiv_(parameters, self._each("mean", parameters), spreads, sizes)

    def _each(self, name: str, parameters: list[Tensor]) -> list[Any]:
        return [self.state[parameter][name] for parameter in parameters]


def _is_spatial_kernel(shape: torch.Size) -> bool:
    return len(shape) == 5 and math.prod(shape[2:]) > 1 and math.prod(shape[1:]) >= shape[0]


def _gradients(parameters: list[Tensor]) -> list[Any]:
    return [parameter.grad for parameter in parameters]


def parameter_groups(ensemble: Ensemble) -> list[dict[str, list[torch.nn.Parameter]]]:
    """One for each member, so that each can have its own learning rate."""
    return [{"params": list(member.parameters())} for member in ensemble.members]
