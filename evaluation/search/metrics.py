"""NDCG@10, with gain `grade - 1` and discount `1 / log2(rank + 1)`."""

from collections.abc import Iterable, Mapping
from itertools import islice
from math import log2

LIST_LENGTH = 10
IRRELEVANT_GRADE = 1.0


def compute_ndcg(item_ids: Iterable[str], grades: Mapping[str, float]) -> float:
    """Score the ranking `item_ids`. `grades` is by item id, and must have a value above 1.

    >>> round(compute_ndcg(["unjudged", "partial"], {"exact": 3, "partial": 2}), 4)
    0.2398
    """
    ranked_grades = (grades.get(item_id, IRRELEVANT_GRADE) for item_id in item_ids)
    return _compute_dcg(ranked_grades) / _compute_dcg(sorted(grades.values(), reverse=True))


def _compute_dcg(grades: Iterable[float]) -> float:
    return sum(
        max(grade - IRRELEVANT_GRADE, 0) / log2(rank + 1)
        for rank, grade in enumerate(islice(grades, LIST_LENGTH), start=1)
    )
