"""Caches the training cases on all cores: fill_cache.py COHORT WORK"""

import multiprocessing
import sys
from pathlib import Path

import torch
from trials import parse

from custom_nets.studies import find_studies


def cache_one(index: int) -> None:
    cache.prepare([studies[index]])


if __name__ == "__main__":
    torch.set_num_threads(1)
    cohort, work = map(Path, sys.argv[1:])
    cache = parse(cohort, work, "control").get_parsed_content("cache")
    studies = find_studies(cohort / "training.csv", "available")
    with multiprocessing.get_context("fork").Pool() as pool:
        pool.map(cache_one, range(len(studies)), 1)
