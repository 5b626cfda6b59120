"""In-process requests for alternatives, against a TF-IDF scan of all titles."""

from collections.abc import Iterator

import numpy as np

from evaluation.alternatives.tfidf_baseline import TfidfBaseline
from evaluation.benchmarks.harness.engine_fixture import (
    CASE_COUNT,
    REFERENCE_WARMUP_COUNT,
    EngineFixture,
    get_engine_fixture,
)
from evaluation.benchmarks.harness.event_sampling import SampledView, sample_views
from evaluation.benchmarks.harness.measurement import Measurement
from evaluation.benchmarks.harness.timing import time_calls
from evaluation.benchmarks.harness.workspace import BenchmarkConfig
from recommender.core.alternatives.request import AlternativesRequest
from recommender.core.structures.arrays import Ints
from recommender.core.structures.hashing import hash_id
from recommender.core.text.tokenizer import tokenize_text
from recommender.services.db.sql import open_cursor
from recommender.services.matching import load_seed_listing
from recommender.services.serving.user_context import load_user_context

_ALTERNATIVE_COUNT = 5
_MIN_SPEEDUP = 10


def measure_alternatives(config: BenchmarkConfig) -> Iterator[Measurement]:
    fixture = get_engine_fixture(config)
    live_rows = fixture.catalogue.rows
    title_by_row = _load_live_titles(fixture)
    scan = TfidfBaseline(list(title_by_row.values()))
    views = sample_views(config, 2 * CASE_COUNT)
    seeds = {view: load_seed_listing(view.item_id) for view in views}
    history_limit = fixture.parameters.history_limit
    histories = {
        view: load_user_context(view.user_id, history_limit, fixture.now).history for view in views
    }

    def recommend_with_nuq(view: SampledView) -> Ints:
        request = AlternativesRequest(
            seeds[view],
            fixture.now,
            n=_ALTERNATIVE_COUNT,
            query=view.query,
            history=histories[view],
            user=hash_id(view.user_id),
        )
        return fixture.alternatives.recommend("nuq", request).ranking.rows

    def recommend_with_scan(view: SampledView) -> Ints:
        is_allowed = live_rows != fixture.index.get_row(view.item_id)
        positions = scan.find_nearest(seeds[view].title[0], _ALTERNATIVE_COUNT, is_allowed)
        rows: Ints = live_rows[positions]
        return rows

    cases = views[:CASE_COUNT]
    warmup_cases = views[CASE_COUNT:]
    product = time_calls(recommend_with_nuq, cases, warmup_cases)
    baseline = time_calls(recommend_with_scan, cases, warmup_cases[:REFERENCE_WARMUP_COUNT])
    coverage = _compute_query_coverage(cases, product.results, title_by_row)
    baseline_coverage = _compute_query_coverage(cases, baseline.results, title_by_row)
    is_valid = [
        fixture.is_full_and_live(rows, _ALTERNATIVE_COUNT)
        and fixture.index.get_row(view.item_id) not in rows
        for view, rows in zip(cases, product.results, strict=True)
    ]
    yield Measurement(
        "Request, nuq",
        product.median_ms,
        "ms",
        baseline=baseline.median_ms,
        baseline_name="SciPy scan",
        least_ratio=_MIN_SPEEDUP,
        check=f"{np.mean(is_valid):.0%} full and live; query coverage {coverage:.2f} against "
        f"{baseline_coverage:.2f}; {product.tail_summary}",
        sound=all(is_valid),
    )


def _load_live_titles(fixture: EngineFixture) -> dict[int, str]:
    """Return the titles by index row, in the order of `fixture.catalogue.rows`."""
    rows = fixture.catalogue.rows
    keys = fixture.index.content.key[rows].tolist()
    sql = "SELECT key, title FROM recommender_listing WHERE key = ANY(%b::bigint[])"
    with open_cursor() as cursor:
        title_by_key = dict(cursor.execute(sql, [keys], binary=True))
    return {row: title_by_key[key] for row, key in zip(rows.tolist(), keys, strict=True)}


def _compute_query_coverage(
    views: list[SampledView], lists: list[Ints], title_by_row: dict[int, str]
) -> float:
    """Return the mean share of a view's query terms in the title of each listing in its list."""
    shares = [
        len(query_terms.intersection(tokenize_text(title_by_row[row]))) / len(query_terms)
        for view, rows in zip(views, lists, strict=True)
        if (query_terms := set(tokenize_text(view.query)))
        for row in rows.tolist()
    ]
    return float(np.mean(shares))
