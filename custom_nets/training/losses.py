"""Losses over logits and targets of shape (batch, channels, x, y, z). All compute in float32."""

from torch import Tensor, nn
from torch.nn import functional as F


class RegionLoss(nn.Module):
    """Soft Dice of each region, pooled over the batch, plus ``cross_entropy`` times the binary cross-entropy.

    Dice alone gives no gradient against false positives when a region is absent. MONAI's ``DiceCELoss`` would
    take a softmax across the regions, which overlap.

    Args:
        pooled: if false, each patch has its own Dice, so that a small tumour counts as much as a large one.
    """

    def __init__(self, cross_entropy: float = 1.0, pooled: bool = True) -> None:
        super().__init__()
        self.cross_entropy, self.axes = cross_entropy, (0, 2, 3, 4) if pooled else (2, 3, 4)

    def forward(self, logits: Tensor, target: Tensor) -> Tensor:
        logits, target = logits.float(), target.float()
        probabilities, axes = logits.sigmoid(), self.axes
        dice = (2 * (probabilities * target).sum(axes) + 1) / (probabilities.sum(axes) + target.sum(axes) + 1)
        return 1 - dice.mean() + self.cross_entropy * F.binary_cross_entropy_with_logits(logits, target)


class ClassDiceLoss(nn.Module):
    """The cascade's: 1 - the mean over classes of 2Σpg / (Σp² + Σg), pooled over the batch, with p a softmax.

    The target is one-hot inside the brain and all zero outside it, where nothing counts.
    """

    def forward(self, logits: Tensor, target: Tensor) -> Tensor:
        probabilities, axes = logits.float().softmax(1), (0, 2, 3, 4)
        squares = (probabilities.square() * target.sum(1, keepdim=True)).sum(axes)
        return 1 - (2 * (probabilities * target).sum(axes) / (squares + target.sum(axes) + 1e-5)).mean()
