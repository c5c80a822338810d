from pathlib import Path

import numpy as np
import pytest

from custom_nets import InputError
from custom_nets.core.labels import SCHEMES
from custom_nets.studies.reading.label_files import read_labels, settle_schemes
from custom_nets.studies.study import Study
from tests.support import save


@pytest.mark.parametrize(
    ("scheme", "whole", "core", "enhancing"),
    [
        ("brats2015", {1, 2, 3, 4}, {1, 3, 4}, {4}),
        ("brats2021", {1, 2, 4}, {1, 4}, {4}),
        ("brats2023", {1, 2, 3}, {1, 3}, {3}),
        ("brats2024", {1, 2, 3}, {1, 3}, {3}),
        ("decathlon", {1, 2, 3}, {2, 3}, {3}),
    ],
)
def test_each_schemes_regions(scheme, whole, core, enhancing):
    values = np.array(sorted(SCHEMES[scheme].values))
    regions = SCHEMES[scheme].to_regions(values)
    assert [set(values[region]) for region in regions] == [whole, core, enhancing]
    np.testing.assert_array_equal(SCHEMES[scheme].to_regions(SCHEMES[scheme].to_labels(regions)), regions)


def settled(values, hint=None, named=None):
    return settle_schemes([Study("a", labels=(Path("a.nii"),), scheme=hint)], [frozenset({0, *values})], named)[0]


def test_a_post_treatment_cavity_is_not_enhancing_tumour():
    assert settled({1, 2, 4}, hint="brats2024").name == "brats2024"
    assert settled({1, 2, 4}).name == "brats2021"


@pytest.mark.parametrize("values", [{1, 2, 3}, {1, 2}, {2, 4}, {1, 2, 3, 4}])
def test_values_that_fit_two_schemes_need_the_flag(values):
    assert "--label_scheme" in str(settled(values))


def test_a_named_scheme_wins_but_must_fit():
    assert settled({1, 2, 3}, hint="brats2023", named="nnunet").name == "decathlon"
    assert isinstance(settled({1, 2, 4}, named="brats2023"), InputError)


def test_nearly_whole_values_are_rounded_and_interpolated_ones_refused(tmp_path):
    values = np.array([0, 1.000015, 1.99998, 4], np.float32).reshape(1, 2, 2)
    assert read_labels(save(tmp_path / "a.nii", values))[0].ravel().tolist() == [0, 1, 2, 4]
    with pytest.raises(InputError, match="nearest neighbour"):
        read_labels(save(tmp_path / "b.nii", values / 3))
