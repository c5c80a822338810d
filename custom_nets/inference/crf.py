"""The naive and the uncertainty-aware conditional random field of Wang et al. 2019.

The paper gives neither the CRF's type nor its parameters. This one takes each region alone, and minimises

    Σ_i -ln p_i(y_i) + λ Σ_ij [y_i ≠ y_j] exp(-‖x_i - x_j‖² / 2s²)

over 6-neighbours, by mean-field updates, where x is a voxel's z-scores.
"""

import math

from monai.transforms import Transform
from torch import Tensor

from custom_nets.core.morphology import bounding_box
from custom_nets.core.options import choice
from custom_nets.inference.entropy import binary_entropy
from custom_nets.inference.keys import StudyData

_ITERATIONS = 12
_BOX_MARGIN = 3


def mean_field(probability: Tensor, image: Tensor, weight: float, contrast: float) -> Tensor:
    """The marginals (x, y, z) from a probability (x, y, z) and an image (sequences, x, y, z)."""
    links = [weight * (image.diff(dim=axis + 1).square().sum(0) / (-2 * contrast**2)).exp() for axis in range(3)]
    evidence = probability.logit(eps=1e-6)
    leaning = 2 * probability - 1
    for _ in range(_ITERATIONS):
        field = evidence.clone()
        for axis, link in enumerate(links):
            pairs = link.shape[axis]
            field.narrow(axis, 0, pairs).addcmul_(link, leaning.narrow(axis, 1, pairs))
            field.narrow(axis, 1, pairs).addcmul_(link, leaning.narrow(axis, 0, pairs))
        # Undamped parallel updates can oscillate.
        leaning.lerp_(field.mul_(0.5).tanh_(), 0.7)
    return (leaning + 1) / 2


class ConditionalRandomFieldd(Transform):
    """Makes ``marginals``: the samples' mean probability, whatever the fusion, with the CRF in each region's box.

    Args:
        kind: ``"none"``, ``"naive"``, or ``"uncertainty"``, which first resets to 0.5 every voxel whose samples'
            hard labels have an entropy above ``reset_above`` nats.
        weight: λ.
        contrast: s.
    """

    def __init__(self, kind: str, weight: float, contrast: float, reset_above: float = 0.2) -> None:
        self.resets = choice({"none": None, "naive": False, "uncertainty": True}, kind, "--crf")
        self.weight, self.contrast, self.reset_above = weight, contrast, reset_above

    def __call__(self, data: StudyData) -> StudyData:
        if self.resets is None:
            return data
        probabilities, image = data["samples"].mean_probability(), data["image"].to(data["fused"].device)
        probabilities[len(data["samples"].regions) :] = 0
        votes = data["samples"].vote_share() if self.resets else None
        for region, probability in enumerate(probabilities):
            if (possible := (probability > 0.05).cpu().numpy() & data["samples"].brain).any():
                box = bounding_box(possible, _BOX_MARGIN)
                prior = probability[box]
                if votes is not None:
                    prior = prior.masked_fill(binary_entropy(votes[region][box]) * math.log(2) > self.reset_above, 0.5)
                probability[box] = mean_field(prior, image[:, *box], self.weight, self.contrast)
        return {**data, "marginals": probabilities}
