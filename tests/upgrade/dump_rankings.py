"""Prints the lists that the stored 0.1.0 model gives at a fixed time, as JSON Lines.

It runs in its own process, against the database and the home that the environment names.
"""

import json
import time
from dataclasses import replace
from unittest.mock import patch

import django

from recommender.core.data import names
from recommender.core.index.filters import ItemFilter
from recommender.core.recommenders.registry import RECOMMENDERS

NOW = 1_701_200_000.0  # shortly after the fixture's last event
USER_IDS = ("u0", "u7", "u13", "stranger")
NARROW_FILTER = ItemFilter(categories=("c0", "c1"), max_price=50.0)


def describe_items(items):
    return [[item.item_id, item.score, item.reason.kind, item.reason.text] for item in items]


def generate_lists():
    from recommender.services.lists import ListQuery
    from recommender.services.matching import alternatives, search
    from recommender.services.registry.compaction import compact_index
    from recommender.services.serving import recommendations
    from recommender.services.shelves import front_page

    compact_index()  # the counters' rounding depends on when the index is built
    for user_id in USER_IDS:
        query = ListQuery(user_id, n=8, record=False)
        for name in RECOMMENDERS:
            # Every fourth of a long list, since a short one may hold only revisits.
            items = recommendations(replace(query, n=48, recommender=name)).items
            yield f"{name} {user_id}", items[::4]
        first_page = recommendations(replace(query, n=20, filter=NARROW_FILTER))
        yield f"filtered {user_id}", first_page.items
        second_query = replace(query, filter=NARROW_FILTER, cursor=first_page.next)
        yield f"second page {user_id}", recommendations(second_query).items
        for shelf in front_page(replace(query, n=4)).shelves:
            yield f"shelf {shelf.name} {user_id}", shelf.items
    for words in ("", "lampa lampb", "lampc", "coaat"):
        query = ListQuery("u4", n=8, record=False)
        for name in names.ALTERNATIVES:
            response = alternatives("i4", replace(query, recommender=name), words)
            yield f"{name} {words!r} keeps {response.kept_terms}", response.items
        if words:
            yield f"search {words!r}", search(words, query).items
    yield "hybrid u0 without the network", rank_without_network(ListQuery("u0", n=48, record=False))


def rank_without_network(query):
    from recommender.services.live import live
    from recommender.services.serving import recommendations

    with live() as replica:
        state = replica.engine.state
        ranker = replace(state.model.ranker, network=None)
        state.model = replace(state.model, ranker=ranker)
    return recommendations(query).items[::4]


if __name__ == "__main__":
    django.setup()
    with patch.object(time, "time", return_value=NOW):
        for label, items in generate_lists():
            print(json.dumps([label, describe_items(items)], ensure_ascii=False))  # noqa: T201
