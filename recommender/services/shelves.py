"""The front page: all shelves, for the same two queries as one list."""

from recommender.services.lists import FrontPage, ListQuery, Shelf
from recommender.services.serving.front_page_ranker import FrontPageRanker, ShelfRankings
from recommender.services.serving.pipeline import (
    encode_served_listings,
    load_context,
    log_list,
    run_pipeline,
)
from recommender.services.serving.user_context import load_seen_keys

SHELF_TITLES = {
    "picked_for_you": "Picked for you",
    "recently_viewed": "Recently viewed",
    "substitutes": "Substitutes for auctions you lost",
    "bargains": "Bargains closing soon",
    "ending_soon": "Ending soon",
    "most_popular": "Most popular",
    "promoted": "Display window",
}
_COLD_START_TITLES = SHELF_TITLES | {"picked_for_you": "Worth a look"}


def front_page(query: ListQuery) -> FrontPage:
    """Return the non-empty shelves for `query`, each with up to `query.n` listings."""
    context = load_context("front-page", query)
    ranker = FrontPageRanker(context.select_personal_recommender(), load_seen_keys(context.user))
    result = run_pipeline(context, ranker)
    titles = SHELF_TITLES if len(context.user.history) else _COLD_START_TITLES
    shelves = [
        Shelf(name, titles[name], items)
        for name, items in zip(ShelfRankings._fields, result.item_lists, strict=True)
        if items
    ]
    log_list(
        context,
        result,
        shelves=[shelf.name for shelf in shelves for _ in shelf.items],
        sightings=encode_served_listings(context, result),
    )
    return FrontPage(**vars(result.response), shelves=shelves)
