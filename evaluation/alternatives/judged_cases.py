"""Splits queries with relevance judgments into training searches and test cases."""

import zlib
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from evaluation.alternatives.metrics import extract_words
from recommender.core.data.dataset import Events, EventType
from recommender.core.structures.arrays import to_object_array
from recommender.core.structures.hashing import hash_ids

MIN_RELEVANT_GRADE = 2.5
_MIN_RELEVANT_COUNT = 3  # listings that a test query needs
_MAX_CASES_PER_QUERY = 5

type Judgments = Sequence[tuple[str, str, float]]  # (query, item_id, grade)


class JudgedCase(NamedTuple):
    query: str
    seed_item_id: str
    relevant_item_ids: frozenset[str]


class JudgmentSplit(NamedTuple):
    cases: list[JudgedCase]
    training_queries: list[str]


def has_even_checksum(query: str) -> bool:
    return zlib.crc32(query.encode()) % 2 == 0


def split_judgments(judgments: Judgments, titles: Mapping[str, str]) -> JudgmentSplit:
    """Hold out the queries with an even checksum and enough relevant listings.

    A case's seed is a relevant listing whose title has every word of the query. `titles` is by
    item id, and a listing that it lacks is never relevant.
    """
    relevant_by_query: dict[str, set[str]] = defaultdict(set)
    for query, item_id, grade in judgments:
        relevant = relevant_by_query[query]
        if grade >= MIN_RELEVANT_GRADE and item_id in titles:
            relevant.add(item_id)
    cases: list[JudgedCase] = []
    training_queries = []
    for query in sorted(relevant_by_query):
        relevant_ids = frozenset(relevant_by_query[query])
        if not has_even_checksum(query) or len(relevant_ids) < _MIN_RELEVANT_COUNT:
            training_queries.append(query)
        elif query_words := extract_words(query):
            seed_ids = [
                item_id
                for item_id in sorted(relevant_ids)
                if query_words <= extract_words(titles[item_id])
            ][:_MAX_CASES_PER_QUERY]
            cases += (JudgedCase(query, seed_id, relevant_ids) for seed_id in seed_ids)
    return JudgmentSplit(cases, training_queries)


def build_search_events(queries: Collection[str], time: float) -> Events:
    """Return one search at `time` for each of `queries`, each by a different user."""
    count = len(queries)
    no_keys = np.zeros(count, np.int64)
    return Events(
        user=hash_ids(f"\t{query}" for query in queries),
        time=np.full(count, time),
        type=np.full(count, EventType.SEARCH, np.int8),
        session=no_keys,
        listing=no_keys,
        category=no_keys,
        amount=np.full(count, np.nan),
        query=to_object_array(list(queries)),
        filters=to_object_array([()] * count),
    ).sort_by_time()
