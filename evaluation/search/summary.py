"""The results of an evaluation of search. Dictionary keys are the fields of `--json`."""

from typing import Literal, TypedDict

type QuerySplit = Literal["test", "training"]

METRIC = "ndcg@10"


class SearchSummary(TypedDict):
    source: str
    split: QuerySplit
    queries: int
    empty_lists: int  # the number of queries without a result
    results: dict[str, dict[str, float]]  # by recommender, then by metric
    standard_error: float | None  # of the metric; None for a single query
