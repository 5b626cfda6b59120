"""The result of `evaluate_related`, which is also its JSON output."""

from typing import TypedDict

CUTOFF = 10
RECALL = f"recall@{CUTOFF}"
PRECISION = f"precision@{CUTOFF}"
COLD_SEED_RECALL = f"recall_cold_seed@{CUTOFF}"
METRICS = (RECALL, PRECISION, COLD_SEED_RECALL)


class KindSummary(TypedDict):
    requests: int
    cold_seed_requests: int  # whose seed's relist chain had no event before the test start
    results: dict[str, dict[str, float | None]]  # by recommender and metric
    distinct_listings: dict[str, int]  # by recommender, over all of its lists
    # By each other recommender: the 95% interval of the default's lead over it in RECALL
    lead_intervals: dict[str, list[float] | None]


class RelatedSummary(TypedDict):
    source: str
    test_start: str
    test_days: int
    kinds: dict[str, KindSummary]  # without a kind that has no request
