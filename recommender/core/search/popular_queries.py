"""The logged queries that enough different people made to be suggested to others."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from recommender.core.data.dataset import Events, EventType
from recommender.core.index.user_trust import UserClass, UserTrustIndex
from recommender.core.structures.arrays import DAY, Ints
from recommender.core.structures.string_array import StringArray
from recommender.core.text.tokenizer import normalize_text

MIN_PERSON_COUNT = 5
_WINDOW_SECONDS = 90 * DAY  # before the newest event
_MAX_QUERY_COUNT = 50_000
_MAX_QUERY_LENGTH = 60  # characters


def normalize_query(query: str) -> str:
    return " ".join(normalize_text(query).split())


@dataclass(frozen=True)
class PopularQueries:
    """The arrays are parallel, by descending count. They hold nothing of any other query."""

    normalized_texts: StringArray = field(default_factory=StringArray)
    texts: StringArray = field(default_factory=StringArray)  # lower-cased, with their accents
    person_counts: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    counted_until: float = 0.0  # Unix time; every erasure before it is reflected

    @classmethod
    def count(cls, events: Events, trust_index: UserTrustIndex, now: float) -> Self:
        """Count the people who made each query in `events`, which are sorted by time.

        A visitor id is free, so only a user who is ESTABLISHED in `trust_index` counts as a person.
        The others count once for each day on which one of them first made the query. Erasing a
        user thus lowers a count by at most one.
        """
        if not len(events):
            return cls()
        until = min(now, events.time.item(-1))
        is_recent = events.time > until - _WINDOW_SECONDS
        searches = np.flatnonzero((events.type == EventType.SEARCH) & is_recent)
        queries = events.query[searches].tolist()
        code_by_normalized: dict[str, int] = {}
        code_by_query = {
            query: code_by_normalized.setdefault(normalize_query(query), len(code_by_normalized))
            for query in dict.fromkeys(queries)
        }
        codes = np.fromiter(map(code_by_query.__getitem__, queries), np.int64)
        users = events.user[searches]
        days = (events.time[searches] // DAY).astype(np.int64)

        def select_first_searches(indexes: Ints, values: Ints) -> Ints:
            """Return the first of `indexes` for each pair of a query and one of `values`."""
            _, value_codes = np.unique(values[indexes], return_inverse=True)
            return indexes[np.unique(codes[indexes] << 32 | value_codes, return_index=True)[1]]

        first_searches = select_first_searches(np.arange(len(searches)), users)
        is_established = trust_index.get_classes(users[first_searches]) == UserClass.ESTABLISHED
        counted_searches = np.append(
            first_searches[is_established],
            select_first_searches(first_searches[~is_established], days),
        )
        counts = np.bincount(codes[counted_searches], minlength=len(code_by_normalized))
        normalized = list(code_by_normalized)
        kept = [
            code
            for code in np.flatnonzero(counts >= MIN_PERSON_COUNT).tolist()
            if 0 < len(normalized[code]) <= _MAX_QUERY_LENGTH
        ]
        kept.sort(key=lambda code: (-counts.item(code), normalized[code]))
        del kept[_MAX_QUERY_COUNT:]
        first_spellings = {code: query for query, code in reversed(code_by_query.items())}
        popular = cls(person_counts=counts[kept], counted_until=until)
        popular.normalized_texts.append([normalized[code] for code in kept])
        popular.texts.append([" ".join(first_spellings[code].lower().split()) for code in kept])
        return popular

    def find_by_prefix(self, prefix: str) -> Ints:
        """Return the ascending indexes of the queries that start with `prefix`."""
        normalized_prefix = normalize_query(prefix) + " " * prefix[-1:].isspace()
        indexes = np.arange(len(self.texts))
        return np.flatnonzero(self.normalized_texts.match_prefix(indexes, normalized_prefix))
