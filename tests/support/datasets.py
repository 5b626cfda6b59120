"""Builders of small in-memory datasets, for tests of the engine."""

import numpy as np

from recommender.core.data.dataset import (
    Category,
    Dataset,
    Events,
    EventType,
    ListingFormat,
    Listings,
)
from recommender.core.data.embedding_sketch import NO_SKETCH, compute_sketch
from recommender.core.data.parameters import Parameters
from recommender.core.structures.arrays import DAY, to_object_array
from recommender.core.structures.hashing import hash_id, hash_ids
from recommender.core.training.replayer import PointInTimeDataset, Replayer
from recommender.core.training.trainer import train_model

NOW = 1_800_000_000.0

_NUMERIC_DEFAULTS = {
    "valid_from": -np.inf,
    "listed_at": NOW - 10 * DAY,
    "ends_at": np.inf,
    "closed_at": np.inf,
    "promoted_until": -np.inf,
    "price": np.nan,
    "start_price": np.nan,
    "sold_price": np.nan,
    "quantity": np.nan,
    "seller_rating": np.nan,
    "latitude": np.nan,
    "longitude": np.nan,
}


def make_listing(item_id, title, **fields):
    """`fields` are as in `Listings`, with string ids for keys and a dict for `attributes`."""
    return {"item_id": item_id, "title": title, **fields}


def make_event(user, time, item=None, **fields):
    """`fields` are as in `Events`. The default type follows from `item` and `query`."""
    event_type = "view" if item else "search" if fields.get("query") else "category_view"
    return {"user": user, "time": time, "listing": item, "type": event_type, **fields}


def build_listings(rows):
    formats = [ListingFormat[name.upper()] for name in _get_column(rows, "format", "unknown")]
    return Listings(
        key=hash_ids(_get_column(rows, "item_id")),
        format=np.array(formats, np.int8),
        embedding=to_object_array(
            [
                NO_SKETCH if vector is None else compute_sketch(np.array(vector))
                for vector in _get_column(rows, "embedding")
            ]
        ),
        attributes=_build_pair_column(rows, "attributes"),
        **{name: hash_ids(_get_column(rows, name)) for name in ("category", "seller")},
        **{
            name: to_object_array(_get_column(rows, name, ""))
            for name in ("item_id", "title", "description", "condition", "location")
        },
        **{
            name: np.array(_get_column(rows, name, default), float)
            for name, default in _NUMERIC_DEFAULTS.items()
        },
    )


def build_events(rows):
    key_names = ("user", "session", "listing", "category")
    return Events(
        time=np.array(_get_column(rows, "time"), float),
        type=np.array([EventType[name.upper()] for name in _get_column(rows, "type")], np.int8),
        amount=np.array(_get_column(rows, "amount", np.nan), float),
        query=to_object_array(_get_column(rows, "query", "")),
        filters=_build_pair_column(rows, "filters"),
        **{name: hash_ids(_get_column(rows, name)) for name in key_names},
    ).sort_by_time()


def build_dataset(listings=(), events=(), categories=()):
    """Each of `categories` is (id, parent id, name)."""
    user_ids = {hash_id(row["user"]): row["user"] for row in events}
    categories = [Category(*category) for category in categories]
    return Dataset(categories, build_listings(listings), build_events(events), user_ids)


def build_replayer(dataset, recommenders=(), now=NOW, **overrides):
    """Return a replayer at `now`, trained on all earlier data. `overrides` sets `Parameters`."""
    dataset = PointInTimeDataset(dataset)
    parameters = Parameters(**overrides)
    return Replayer(dataset, train_model(dataset, now, recommenders, parameters), parameters, now)


def get_item_ids(engine, ranking):
    return engine.state.index.item_ids.get_strings(ranking.rows)


def _get_column(rows, name, default=None):
    return [row.get(name, default) for row in rows]


def _build_pair_column(rows, name):
    return to_object_array([tuple(sorted(pairs.items())) for pairs in _get_column(rows, name, {})])
