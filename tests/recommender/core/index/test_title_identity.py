"""Duplicates and relistings, which every letter and digit of a title can tell apart."""

import pytest

from recommender.core.structures.hashing import hash_ids
from tests.support.datasets import NOW, make_listing
from tests.support.serving_states import build_state

_SERIES = "Asterix comic hardback first French edition boxed signed"


@pytest.mark.parametrize(
    ("first_ending", "second_ending", "is_duplicate", "is_relisting"),
    [
        ("volume 3", "VOLUME  3!", True, True),
        ("8x10 2,5 kg", "8 x 10 2.5kg", True, True),
        ("volume 3", "volume 4", False, False),
        ("size S", "size M", False, False),
        ("size XL", "size XXL", False, False),
        ("part II", "part III", False, False),
        ("series 1 part 2", "series 2 part 1", False, True),
        ("volume 3", "volume 3 1968", False, True),
        ("volume 3", "volume 3 very nice, must see, L@@K, wow, the, NR", False, True),
    ],
)
def test_titles_of_one_seller(first_ending, second_ending, is_duplicate, is_relisting):
    shared = {"seller": "ann", "price": 5.0, "start_price": 5.0}
    state = build_state(
        [
            make_listing("old", f"{_SERIES} {first_ending}", ends_at=NOW - 600, **shared),
            make_listing("new", f"{_SERIES} {second_ending}", listed_at=NOW - 60, **shared),
        ]
    )
    rows = state.index.get_rows(hash_ids(["old", "new"]))
    assert (len(set(state.index.get_duplicate_keys(rows))) == 1) == is_duplicate
    assert (len(set(state.relist_chains.first_row[rows])) == 1) == is_relisting
