"""Preparing in a thread."""

import itertools

import pytest

from custom_nets.core.prefetch import prefetch


def test_an_error_reaches_the_caller_in_its_turn_and_the_rest_goes_on():
    first, second, third = prefetch(lambda number: 6 // number, [2, 0, 3])
    with pytest.raises(ZeroDivisionError):
        second.result()
    assert (first.result(), third.result()) == (3, 2)


def test_of_endless_items_only_the_next_is_taken():
    numbers = itertools.count()
    assert next(prefetch(str, numbers)).result() == "0"
    assert next(numbers) == 2
    assert not list(prefetch(str, []))
