"""The results of an evaluation of alternatives. Dictionary keys are the fields of `--json`."""

from typing import NamedTuple, NotRequired, TypedDict

BASELINE = "tfidf"


class NoCasesError(Exception):
    """The dataset has no test case for either protocol."""


class CaseList(NamedTuple):
    recommender: str
    query: str
    seed_item_id: str
    item_ids: list[str]


class ProtocolSummary(TypedDict):
    """Nested dictionaries are keyed by recommender, then by metric."""

    protocol: str  # "judgments" or "clicks"
    cases: int
    queries: int
    cases_with_next_view: NotRequired[int]
    results: dict[str, dict[str, float | None]]
    baselines: dict[str, dict[str, float | None]]
    intervals: dict[str, dict[str, list[float] | None]]  # 95%, resampling queries
    gain_over_sir: dict[str, float | None]  # by metric: nuq / sir - 1
    gain_intervals: dict[str, list[float] | None]


class AlternativesSummary(ProtocolSummary):
    """The summary of the first protocol with cases. If both have cases, `clicks` is the second."""

    source: str
    clicks: NotRequired[ProtocolSummary]
