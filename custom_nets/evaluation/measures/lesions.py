"""The lesion-wise scores of BraTS 2023 (adult glioma and Africa)."""

import math

import numpy as np

from custom_nets.core.morphology import Spacing, bounding_box, components, dilate
from custom_nets.core.overlap import dice
from custom_nets.evaluation.measures.surface import MISS_MM, hd95_surface

DILATIONS = 3
IGNORED_UP_TO_MM3 = 50


def lesion_scores(prediction: np.ndarray, truth: np.ndarray, spacing: Spacing, whole_hd95: float) -> dict[str, float]:
    """Each true lesion against all the predicted parts that touch its dilation; any other part is a false positive.

    A missed lesion and a false positive each score Dice 0 and 374 mm. With neither and no lesion, Dice is 1.

    Args:
        whole_hd95: ``hd95_surface`` of the whole masks, which is also that of a lesion that makes them up.
    """
    box = bounding_box(prediction | truth, DILATIONS)
    prediction, truth = prediction[box], truth[box]
    (zones, lesions), (parts, predicted) = components(dilate(truth, DILATIONS)), components(prediction)
    matched, dices, distances, missed = set(), [], [], 0
    for number in range(1, lesions + 1):
        zone = zones == number
        touching = np.unique(parts[zone & prediction])
        matched.update(touching.tolist())
        if np.count_nonzero(lesion := truth & zone) * math.prod(spacing) > IGNORED_UP_TO_MM3:
            whole = lesions == 1 and len(touching) == predicted
            found = prediction if whole else np.isin(np.arange(predicted + 1), touching)[parts]
            dices.append(dice(found, lesion))
            distances.append(whole_hd95 if whole else hd95_surface(found, lesion, spacing))
            missed += not len(touching)
    false = predicted - len(matched)
    scored = len(dices) + false
    return {
        "lesion_dice": sum(dices) / scored if scored else 1.0,
        "lesion_hd95": (sum(distances) + false * MISS_MM) / scored if scored else 0.0,
        "lesion_tp": len(dices) - missed,
        "lesion_fp": false,
        "lesion_fn": missed,
    }
