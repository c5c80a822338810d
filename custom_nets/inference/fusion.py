"""From the samples to one probability for each voxel and region."""

from monai.transforms import Transform

from custom_nets.core.options import choice
from custom_nets.inference.keys import StudyData
from custom_nets.inference.running_summary import RunningSummary


class FuseSamplesd(Transform):
    """Makes ``fused`` from ``samples``.

    Args:
        fusion: ``"mean"`` of the probabilities (the AU-Net paper) or the share of ``"vote"`` (the cascade paper).
    """

    def __init__(self, fusion: str) -> None:
        self.fuse = choice(
            {"mean": RunningSummary.mean_probability, "vote": RunningSummary.vote_share}, fusion, "--fusion"
        )

    def __call__(self, data: StudyData) -> StudyData:
        fused = self.fuse(data["samples"])
        lowest, highest = fused.aminmax()
        if not 0 <= lowest <= highest <= 1:
            raise data["scan"].study.error("a member returned values that are not probabilities; check the weights")
        fused[len(data["samples"].regions) :] = 0
        return {**data, "fused": fused}
