"""A dataset as numeric arrays, so that every shard replays one copy while the database changes."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import orjson

from recommender.core.data.dataset import Category, Dataset, Events, Listings
from recommender.core.structures.arrays import Array, to_object_array
from recommender.core.structures.table import Table


@dataclass(frozen=True)
class SerializedTable:
    """A table whose object columns are dictionary-encoded, since artifacts cannot hold objects."""

    columns: dict[str, Array]  # an object column holds indices into its dictionary
    dictionaries: dict[str, Array]  # each object column's distinct values, as bytes of JSON

    @classmethod
    def from_table(cls, table: Table) -> Self:
        columns = dict(vars(table))
        dictionaries = {}
        for name, column in vars(table).items():
            if column.dtype == object:
                code_by_value: dict[Any, int] = {}
                codes = (code_by_value.setdefault(value, len(code_by_value)) for value in column)
                columns[name] = np.fromiter(codes, np.int32, len(column))
                encoded = orjson.dumps(list(code_by_value), lambda value: {"hex": value.hex()})
                dictionaries[name] = np.frombuffer(encoded, np.uint8)
        return cls(columns, dictionaries)

    def to_columns(self) -> dict[str, Array]:
        columns = dict(self.columns)
        for name, dictionary in self.dictionaries.items():
            values = list(map(_decode_value, orjson.loads(dictionary.tobytes())))
            columns[name] = to_object_array(values)[columns[name]]
        return columns


def _decode_value(value: Any) -> object:
    """Restore a string, bytes or a tuple of pairs from JSON."""
    if isinstance(value, dict):
        return bytes.fromhex(value["hex"])
    return value if isinstance(value, str) else tuple(map(tuple, value))


@dataclass(frozen=True)
class SerializedDataset:
    """Omits impressions and user ids. A replay needs only the users' keys."""

    categories: list[Category]
    listings: SerializedTable
    events: SerializedTable

    @classmethod
    def from_dataset(cls, dataset: Dataset) -> Self:
        return cls(
            list(dataset.categories),
            SerializedTable.from_table(dataset.listings),
            SerializedTable.from_table(dataset.events.drop_impressions()),
        )

    def to_dataset(self) -> Dataset:
        listings = Listings(**self.listings.to_columns())
        events = Events(**self.events.to_columns())
        return Dataset(self.categories, listings, events)
