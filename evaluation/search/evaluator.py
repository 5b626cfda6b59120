"""Trains the engine as serving does, and searches for each judged query."""

from collections import defaultdict
from statistics import fmean, stdev

from evaluation.alternatives.evaluator import AlternativesEvaluator, make_always_live
from evaluation.alternatives.judged_cases import Judgments, build_search_events, has_even_checksum
from evaluation.alternatives.summary import NoCasesError
from evaluation.search.metrics import IRRELEVANT_GRADE, LIST_LENGTH, compute_ndcg
from evaluation.search.summary import METRIC, QuerySplit, SearchSummary
from recommender.core.data.dataset import Dataset
from recommender.core.search.engine import search_listings
from recommender.core.search.request import SearchRequest

_NOW = 1.0


def evaluate_search(
    trainer: AlternativesEvaluator,
    dataset: Dataset,
    judgments: Judgments,
    source: str,
    split: QuerySplit = "test",
) -> tuple[SearchSummary, dict[str, list[str]]]:
    """Return the summary, and the item ids found for each query of `split`.

    Every listing is live. The search log has neither the scored queries nor the test queries, and
    the events of `dataset` are ignored, since they may contain them. `source` names the dataset.
    """
    grades_by_query: dict[str, dict[str, float]] = defaultdict(dict)
    for query, item_id, grade in judgments:
        grades_by_query[query][item_id] = grade
    answerable_queries = {
        query
        for query, grades in grades_by_query.items()
        if max(grades.values()) > IRRELEVANT_GRADE
    }
    test_queries = set(filter(has_even_checksum, answerable_queries))
    queries = test_queries if split == "test" else answerable_queries - test_queries
    if not queries:
        raise NoCasesError(
            f"{source} has no {split} queries. It needs a judgment with a grade above 1 for a "
            f"query whose CRC-32 is {'even' if split == 'test' else 'odd'}."
        )
    searches = build_search_events(sorted(grades_by_query.keys() - test_queries - queries), time=0)
    _, finder = trainer.train_finder(
        Dataset(dataset.categories, make_always_live(dataset.listings), searches), _NOW
    )
    item_ids = finder.state.index.item_ids
    lists = {
        query: item_ids.get_strings(
            search_listings(finder.state, SearchRequest(query, _NOW, LIST_LENGTH)).ranking.rows
        )
        for query in sorted(queries)
    }
    scores = [compute_ndcg(lists[query], grades_by_query[query]) for query in lists]
    summary = SearchSummary(
        source=source,
        split=split,
        queries=len(scores),
        empty_lists=sum(not found_ids for found_ids in lists.values()),
        results={"search": {METRIC: fmean(scores)}},
        standard_error=stdev(scores) / len(scores) ** 0.5 if len(scores) > 1 else None,
    )
    return summary, lists
