"""Uncertainty of each voxel and of each region's volume."""

from collections.abc import Callable, Sequence

import numpy as np
from monai.transforms import Transform
from torch import Tensor

from custom_nets.core.options import choice, names
from custom_nets.inference.entropy import binary_entropy
from custom_nets.inference.keys import StudyData
from custom_nets.inference.model_grid import ScanMaps, to_scan_grid
from custom_nets.inference.running_summary import RunningSummary


def ensemble_entropy(samples: RunningSummary, probabilities: Tensor) -> Tensor:
    """The entropy of the mean probability, calibrated if the weights are (Rosas-Gonzalez et al. 2021)."""
    return binary_entropy(probabilities)


def vote_entropy(samples: RunningSummary, probabilities: Tensor) -> Tensor:
    """H = -Σ f ln f over the frequencies f of the samples' hard labels (Wang et al. 2019), divided by ln 2."""
    return binary_entropy(samples.vote_share())


def mutual_information(samples: RunningSummary, probabilities: Tensor) -> Tensor:
    """H(mean p) - mean H(p): the part of the entropy that comes from the samples' disagreeing."""
    return (binary_entropy(samples.mean_probability()) - samples.mean_entropy()).clamp_(min=0)


# Each gives bits (3, x, y, z), from 0 to 1.
UNCERTAINTY_MEASURES: dict[str, Callable[[RunningSummary, Tensor], Tensor]] = {
    measure.__name__: measure for measure in (ensemble_entropy, vote_entropy, mutual_information)
}


def volume_variation(volumes: np.ndarray) -> float | None:
    """VVC = σ / μ of the samples' volumes, with the population's σ. Undefined for one sample, or if μ is 0."""
    return float(volumes.std() / volumes.mean()) if len(volumes) > 1 and volumes.any() else None


class MeasureUncertaintyd(Transform):
    """Makes ``uncertainty``, with a map for each of the ``measures``, and ``calibrated_probabilities``."""

    def __init__(self, measures: str | Sequence[str]) -> None:
        self.measures = {name: choice(UNCERTAINTY_MEASURES, name, "--uncertainty") for name in names(measures)}

    def __call__(self, data: StudyData) -> StudyData:
        scan, samples, calibration = data["scan"], data["samples"], data["calibration"]
        fused = calibration.probabilities(data["fused"]) if calibration else data["fused"]
        maps = {name: to_scan_grid(measure(samples, fused), scan) for name, measure in self.measures.items()}
        for volumes in maps.values():
            volumes[len(samples.regions) :] = 0
        # The temperatures are fitted to the fused probabilities, and say nothing of a CRF's marginals.
        reported = ScanMaps(fused, scan) if calibration and "marginals" not in data else data["probabilities"]
        return {**data, "uncertainty": maps, "calibrated_probabilities": reported}
