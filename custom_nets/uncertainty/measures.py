"""Uncertainty of each voxel and of each region's volume."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from torch import Tensor

from custom_nets.uncertainty.consensus import Consensus
from custom_nets.uncertainty.entropy import binary_entropy


def ensemble_entropy(consensus: Consensus, probabilities: Tensor) -> Tensor:
    """The entropy of the mean probability, calibrated if the weights are (Rosas-Gonzalez et al. 2021)."""
    return binary_entropy(probabilities)


def vote_entropy(consensus: Consensus, probabilities: Tensor) -> Tensor:
    """H = -Σ f ln f over the frequencies f of the samples' hard labels (Wang et al. 2019), divided by ln 2."""
    return binary_entropy(consensus.vote_share())


def mutual_information(consensus: Consensus, probabilities: Tensor) -> Tensor:
    """H(mean p) - mean H(p): the part of the entropy that comes from the samples' disagreeing."""
    return (binary_entropy(consensus.mean_probability()) - consensus.mean_entropy()).clamp_(min=0)


# Each gives bits (3, x, y, z), from 0 to 1.
MEASURES: dict[str, Callable[[Consensus, Tensor], Tensor]] = {
    measure.__name__: measure for measure in (ensemble_entropy, vote_entropy, mutual_information)
}


def volume_variation(volumes: np.ndarray) -> float | None:
    """VVC = σ / μ of the samples' volumes, with the population's σ. Undefined for one sample, or if μ is 0."""
    return float(volumes.std() / volumes.mean()) if len(volumes) > 1 and volumes.any() else None


def trust(result: Mapping[str, Any]) -> float:
    """For ranking studies by their summaries: the worst region's estimated Dice, less 1 if marked for review.

    Where the weights are not calibrated, 1 - VVC stands in for the estimate.
    """
    regions = result["regions"].values()
    scores = [each["estimated_dice"] if result["calibrated"] else 1 - min(each["vvc"] or 0, 1) for each in regions]
    return min(score for score in scores if score is not None) - result["review"]
