"""In-process front-page requests, from a user's history to a ranking."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from evaluation.benchmarks.baselines.numpy_reference import TIE_TOLERANCE, recommend_with_reference
from evaluation.benchmarks.harness.engine_fixture import (
    CASE_COUNT,
    REFERENCE_WARMUP_COUNT,
    EngineFixture,
    get_engine_fixture,
)
from evaluation.benchmarks.harness.measurement import Measurement
from evaluation.benchmarks.harness.timing import time_calls
from evaluation.benchmarks.harness.workspace import BenchmarkConfig
from recommender.core.context.ranking_request import Ranking, RankingRequest, Reason
from recommender.core.context.request_context import RequestContext

# Lower than MIN_AGREEMENT, because a tie broken differently changes a list's last listing.
_MIN_OVERLAP = 0.95
_MIN_SPEEDUP = 10
_MIN_HYBRID_SPEEDUP = 25
# `hybrid` reads a few cells of many columns, so it takes many users to map their pages.
_HYBRID_WARMUP_COUNT = 10 * CASE_COUNT


def measure_front_page(config: BenchmarkConfig) -> Iterator[Measurement]:
    fixture = get_engine_fixture(config)
    cases = fixture.sample_requests(CASE_COUNT)
    warmup_cases = fixture.sample_requests(CASE_COUNT)
    baseline_ms = {}
    for name in fixture.spaces:
        product = time_calls(partial(fixture.thesis_engine.recommend, name), cases, warmup_cases)
        baseline = time_calls(
            partial(_recommend_with_reference, fixture, name),
            cases,
            warmup_cases[:REFERENCE_WARMUP_COUNT],
        )
        matches = map(_match_reference_items, product.results, baseline.results, strict=True)
        overlap = np.concatenate(list(matches)).mean()
        baseline_ms[name] = baseline.median_ms
        yield Measurement(
            f"Request, {name}",
            product.median_ms,
            "ms",
            baseline=baseline.median_ms,
            baseline_name=f"plain {name}",
            least_ratio=_MIN_SPEEDUP,
            check=f"{overlap:.1%} of the plain lists; {product.tail_summary}",
            sound=overlap >= _MIN_OVERLAP,
        )
    yield _measure_hybrid(fixture, cases, baseline_ms["w2v"])


def _measure_hybrid(
    fixture: EngineFixture, cases: list[RankingRequest], baseline_ms: float
) -> Measurement:
    warmup_cases = fixture.sample_requests(_HYBRID_WARMUP_COUNT)
    product = time_calls(partial(fixture.engine.recommend, "hybrid"), cases, warmup_cases)
    lists = [ranking.rows for ranking in product.results]
    is_valid = [fixture.is_full_and_live(rows, cases[0].n) for rows in lists]
    distinct_count = len(np.unique(np.concatenate(lists)))
    return Measurement(
        "Request, hybrid",
        product.median_ms,
        "ms",
        baseline=baseline_ms,
        baseline_name="plain w2v",
        least_ratio=_MIN_HYBRID_SPEEDUP,
        check=f"{np.mean(is_valid):.0%} full and live, {distinct_count:,} different listings; "
        f"{product.tail_summary}",
        sound=all(is_valid),
    )


def _recommend_with_reference(
    fixture: EngineFixture, name: str, request: RankingRequest
) -> Ranking:
    space, reference = fixture.spaces[name]
    context = RequestContext(fixture.thesis_engine.state, fixture.parameters, request)
    return recommend_with_reference(space, reference, context, request.n)


def _match_reference_items(actual: Ranking, expected: Ranking) -> list[bool]:
    """For each listing in `expected`, return whether `actual` has it or a same-query tie."""
    actual_entries = list(zip(actual.reasons, actual.scores.tolist(), strict=True))

    def has_tie(expected_reason: Reason, expected_score: float) -> bool:
        return any(
            reason == expected_reason and abs(score - expected_score) < TIE_TOLERANCE
            for reason, score in actual_entries
        )

    return [
        row in actual.rows or has_tie(reason, score)
        for row, reason, score in zip(expected.rows, expected.reasons, expected.scores, strict=True)
    ]
