"""Scoring a folder of predictions, ours or another tool's, as the BraTS challenge does."""

from custom_nets.evaluation.cohort_scores import score_cohort
from custom_nets.evaluation.pairing import find_references
from custom_nets.evaluation.summary import summarise

__all__ = ["find_references", "score_cohort", "summarise"]
