"""What the training augmentations share."""

from collections.abc import Sequence

import numpy as np
import torch
from monai.transforms import Randomizable, Transform
from monai.utils import ensure_tuple
from torch import Tensor

from custom_nets.core.options import amount
from custom_nets.training.patches import Patch


class RandPatchTransform(Randomizable, Transform):
    """Changes a :class:`Patch` in place, with probability ``prob``.

    A list of probabilities is dealt to the members in rotation, so that they can differ in recipe.
    """

    def __init__(self, prob: float | Sequence[float]) -> None:
        self.probs = [amount(each, f"the probability of {type(self).__name__}") for each in ensure_tuple(prob)]

    def draw(self, patch: Patch) -> bool:
        return self.R.random() < self.probs[patch.get("member", 0) % len(self.probs)]

    def apply(self, patch: Patch) -> None:
        raise NotImplementedError

    def __call__(self, data: Patch) -> Patch:
        if self.draw(data):
            self.apply(data)
        return data


def gaussian_noise(shape: Sequence[int], random: np.random.RandomState, device: torch.device) -> Tensor:
    """Torch draws several times faster than NumPy's legacy generator."""
    generator = torch.Generator(device).manual_seed(int(random.randint(2**31 - 1)))
    return torch.randn(tuple(shape), generator=generator, device=device)
