"""Converts the simulation's arrays to Arrow tables, and writes those as CSV files."""

import gzip
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from evaluation.simulator.actions import NONE
from evaluation.simulator.buyers import Buyers
from evaluation.simulator.description_generation import DescriptionGenerator
from evaluation.simulator.market import Market
from evaluation.simulator.text_generation import TextGenerator, concatenate_strings
from recommender.core.data.dataset import EventType, ListingFormat
from recommender.core.structures.arrays import Array

BATCH_ROWS = 250_000
FIRST_ITEM_ID = 10_000_001


def write_csv(path: Path, tables: Iterable[Any]) -> None:
    """Write Arrow `tables` as one CSV file, gzipped if `path` ends in ".gz"."""
    is_gzip = path.suffix == ".gz"
    with (
        gzip.GzipFile(path, "wb", compresslevel=1, mtime=0) if is_gzip else path.open("wb") as file
    ):
        for table_index, table in enumerate(tables):
            options = csv.WriteOptions(include_header=table_index == 0, batch_size=16_384)
            csv.write_csv(table, file, options)


def iter_event_tables(
    batches: Iterable[Array], buyers: Buyers, text: TextGenerator
) -> Iterator[Any]:
    user_ids = pc.if_else(
        buyers.seller != NONE,
        _format_ids("seller", buyers.seller),
        _format_ids("buyer", np.arange(len(buyers))),
    )
    type_names = pa.array([event_type.name.lower() for event_type in EventType])
    for events in batches:
        is_search = events["type"] == EventType.SEARCH
        searches = events.compress(is_search)
        search_indexes = pa.array(np.cumsum(is_search) - 1, mask=~is_search)
        yield pa.table(
            {
                "user_id": user_ids.take(events["user"]),
                "timestamp": _format_times(events["time"]),
                "type": type_names.take(events["type"]),
                "session_id": events["session"],
                "item_id": pa.array(events["item"] + FIRST_ITEM_ID, mask=events["item"] == NONE),
                "category_id": pa.array(events["category"], mask=events["category"] == 0),
                "query": text.generate_queries(searches).take(search_indexes),
                "filters": text.generate_filters(searches).take(search_indexes),
                "amount": _convert_cents(events["amount"]),
            }
        )


def iter_item_tables(
    market: Market, text: TextGenerator, descriptions: DescriptionGenerator
) -> Iterator[Any]:
    """Yield every listing's initial state, then the revisions, with nulls in unchanged columns."""
    listings = np.concatenate(market.listings)
    for start in range(0, len(listings), BATCH_ROWS):
        batch = listings[start : start + BATCH_ROWS]
        table = _build_listing_table(batch, start, market, text)
        table = table.append_column("description", descriptions.generate_descriptions(batch["lot"]))
        yield table
    revisions = np.array(market.revisions, dtype=np.int64).reshape(-1, 5)
    time_order = np.argsort(revisions[:, 1], kind="stable")
    items, times, prices, end_times, close_times = revisions[time_order].T
    columns = {
        "item_id": items + FIRST_ITEM_ID,
        "updated_at": _format_times(times),
        "price": _convert_cents(prices),
        "ends_at": _format_times(end_times),
        "closed_at": _format_times(close_times),
    }
    nulls = pa.nulls(len(items), pa.string())
    yield pa.table({name: columns.get(name, nulls) for name in table.column_names})


def _build_listing_table(
    listings: Array, first_item: int, market: Market, text: TextGenerator
) -> Any:
    lots = market.lots
    lot_ids = listings["lot"]
    sellers = lots.seller[lot_ids]
    listed_at = _format_times(listings["listed_at"])
    is_auction = lots.format[lot_ids] != ListingFormat.FIXED_PRICE
    format_names = pa.array([listing_format.name.lower() for listing_format in ListingFormat])
    return pa.table(
        {
            "item_id": FIRST_ITEM_ID + first_item + np.arange(len(listings)),
            "title": text.generate_titles(lot_ids),
            "category_id": lots.catalog.category[lots.product[lot_ids]],
            "listed_at": listed_at,
            "ends_at": _format_times(listings["ends_at"]),
            "closed_at": pa.nulls(len(listings), pa.string()),
            "price": _convert_cents(listings["price"]),
            "start_price": _convert_cents(listings["price"] * is_auction),
            "quantity": lots.quantity[lot_ids],
            "seller_id": _format_ids("seller", sellers),
            "format": format_names.take(lots.format[lot_ids]),
            "buy_now_price": _convert_cents(lots.buy_now_price[lot_ids]),
            "condition": text.words.take(lots.condition[lot_ids]),
            "location": text.words.take(lots.sellers.location[sellers]),
            "latitude": lots.sellers.coordinates[sellers, 0],
            "longitude": lots.sellers.coordinates[sellers, 1],
            "seller_rating": lots.sellers.rating[sellers],
            "attributes": text.generate_attributes(lot_ids),
            "promoted_until": _format_times(listings["promoted_until"]),
            "updated_at": listed_at,
        }
    )


def _format_ids(prefix: str, indexes: Array) -> Any:
    return concatenate_strings(f"{prefix}-", pa.array(indexes + 1).cast(pa.string()))


def _convert_cents(cents: Array) -> Any:
    """Return currency units, or null for 0."""
    return pa.array(cents / 100, mask=cents == 0)


def _format_times(seconds: Array) -> Any:
    """Return ISO 8601 strings in UTC, or null for 0."""
    strings = pa.array(seconds, pa.timestamp("s"), mask=seconds == 0).cast(pa.string())
    date_length = len("YYYY-MM-DD")
    iso_strings = pc.binary_replace_slice(strings, date_length, date_length + 1, "T")
    return concatenate_strings(iso_strings, "Z")
