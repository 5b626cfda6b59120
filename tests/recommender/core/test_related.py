"""Both kinds of related listings, on planted baskets of lots that have all ended since."""

import pytest

from recommender.core.data.names import RelatedKind
from recommender.core.related.engine import RelatedRequest, rank_related
from recommender.core.structures.arrays import DAY
from tests.support.datasets import (
    NOW,
    build_dataset,
    build_listings,
    build_replayer,
    get_item_ids,
    make_event,
    make_listing,
)

TITLES = {
    "camera": "film camera body",
    "lens": "zoom lens",
    "tripod": "steel tripod",
    "tent": "dome tent",
    "stove": "gas stove",
    "kayak": "sea kayak",
}
BASKETS = {
    "purchase": [("camera", "lens"), ("tent", "stove")],
    "view": [("camera", "tripod"), ("tent", "kayak")],
}
USERS_PER_BASKET = 60


def make_lot(item_id, product, has_category, **fields):
    category = product if has_category else None
    title = f"{TITLES[product]} {item_id.replace('-', 'x')}"
    return make_listing(item_id, title, category=category, seller=item_id, **fields)


def build_engine(has_category):
    """Each training lot has one event and has ended, so no pair of listings can be learned."""
    listings = []
    events = []
    for event_type, baskets in BASKETS.items():
        for basket in baskets:
            for number in range(USERS_PER_BASKET):
                user = f"{event_type}-{basket[0]}-{number}"
                for product in basket:
                    item_id = f"{user}-{product}"
                    listings.append(make_lot(item_id, product, has_category, ends_at=NOW - DAY))
                    events.append(make_event(user, NOW - 2 * DAY, item_id, type=event_type))
    categories = [(name, None, name) for name in TITLES] if has_category else []
    engine = build_replayer(build_dataset(listings, events, categories), ["covisit"]).engine
    new_lots = [
        make_lot(f"{product}-{number}", product, has_category, listed_at=NOW - 1)
        for product in TITLES
        for number in range(3)
    ]
    engine.state.upsert_listings(build_listings(new_lots))
    return engine


def rank_item_ids(engine, seed, kind, n=100):
    ranking = rank_related(engine.state, RelatedRequest(build_listings([seed]), kind, NOW, n))
    assert ranking.recommender == "associations"
    return dict(zip(get_item_ids(engine, ranking), ranking.reasons, strict=True))


@pytest.mark.parametrize("has_category", [True, False], ids=["categories", "terms"])
def test_new_listings_are_related_to_a_seed_that_is_not_indexed(has_category):
    engine = build_engine(has_category)
    seed = make_lot("seed", "camera", has_category)

    def list_products(kind, reason_kind):
        reasons = rank_item_ids(engine, seed, kind)
        products = [item_id.split("-")[0] for item_id in reasons]
        kinds = [reason.kind for reason in reasons.values()]
        return products, {p for p, each in zip(products, kinds, strict=True) if each == reason_kind}

    products, learned = list_products(RelatedKind.COMPLEMENTS, "complement")
    assert (products[:3], learned) == (["lens"] * 3, {"lens"})
    assert "camera" not in products
    products, learned = list_products(RelatedKind.ALSO_VIEWED, "also_viewed")
    assert learned == {"lens", "tripod"}
    assert set(products[:9]) == {"camera", "lens", "tripod"}
