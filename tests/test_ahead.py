"""Preparing in a thread."""

import itertools

import pytest

from custom_nets.ahead import one_ahead


def test_an_error_reaches_the_caller_in_its_turn_and_the_rest_goes_on():
    first, second, third = one_ahead(lambda number: 6 // number, [2, 0, 3])
    with pytest.raises(ZeroDivisionError):
        second.result()
    assert (first.result(), third.result()) == (3, 2)


def test_of_endless_items_only_the_next_is_taken():
    numbers = itertools.count()
    assert next(one_ahead(str, numbers)).result() == "0"
    assert next(numbers) == 2
    assert not list(one_ahead(str, []))
