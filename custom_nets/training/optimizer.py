"""Muon for convolutions: in short trainings it gets further than AdamW alone."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from custom_nets.networks.ensemble import Ensemble


def orthogonalise(matrix: Tensor) -> Tensor:
    """``matrix`` (rows <= columns) with every singular value moved near 1, by five Newton-Schulz steps."""
    matrix = matrix / matrix.norm().clamp(min=1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (-4.775 * gram + 2.0315 * gram @ gram) @ matrix
    return matrix


class ConvolutionMuon(torch.optim.Optimizer):
    """Orthogonalised Nesterov momentum (Muon, Jordan et al. 2024) for spatial kernels, and Adam for the rest.

    ``torch.optim.Muon`` takes matrices only. Updates are scaled to the size of Adam's, so one rate serves both.
    Weight decay is decoupled, and applies to the kernels alone.
    """

    def __init__(self, params: Iterable[Any], lr: float, weight_decay: float = 0.0, momentum: float = 0.9) -> None:
        super().__init__(params, {"lr": lr, "weight_decay": weight_decay, "momentum": momentum})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is None:
                    continue
                state = self.state[parameter]
                if not state:
                    state.update(step=0, mean=torch.zeros_like(parameter))
                state["step"] += 1
                state["mean"].lerp_(parameter.grad, 1 - group["momentum"])
                if parameter.ndim == 5 and parameter[0, 0].numel() > 1 and parameter[0].numel() >= len(parameter):
                    ahead = parameter.grad.lerp(state["mean"], group["momentum"]).flatten(1)
                    update = orthogonalise(ahead).reshape(parameter.shape) * 0.2 * ahead.shape[1] ** 0.5
                    parameter.mul_(1 - group["lr"] * group["weight_decay"])
                else:
                    square = state.setdefault("square", torch.zeros_like(parameter))
                    square.lerp_(parameter.grad.square(), 0.01)
                    spread = (square / (1 - 0.99 ** state["step"])).sqrt() + 1e-8
                    update = state["mean"] / (1 - group["momentum"] ** state["step"]) / spread
                parameter.sub_(update, alpha=group["lr"])


def parameter_groups(ensemble: Ensemble) -> list[dict[str, list[torch.nn.Parameter]]]:
    """One for each member, so that each can have its own learning rate."""
    return [{"params": list(member.parameters())} for member in ensemble.members]
