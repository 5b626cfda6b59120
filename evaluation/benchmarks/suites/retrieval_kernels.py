"""The engine's steps 4 and 5, candidate selection and scoring, against the NumPy reference."""

import numpy as np

from evaluation.benchmarks.harness.engine_fixture import (
    CASE_COUNT,
    MIN_AGREEMENT,
    REFERENCE_WARMUP_COUNT,
    EngineFixture,
    RetrievalInput,
    compute_agreement,
    get_engine_fixture,
)
from evaluation.benchmarks.harness.measurement import Measurement
from evaluation.benchmarks.harness.timing import time_calls
from evaluation.benchmarks.harness.workspace import BenchmarkConfig
from recommender.core.vectors.vector_space import NearestNeighbors

_MIN_SPEEDUP = 10


def measure_kernels(config: BenchmarkConfig) -> list[Measurement]:
    fixture = get_engine_fixture(config)
    return [_measure_space(fixture, name) for name in fixture.spaces]


def _measure_space(fixture: EngineFixture, name: str) -> Measurement:
    space, reference = fixture.spaces[name]
    candidate_limit = fixture.parameters.n_cand_items
    k = fixture.parameters.matches_per_query

    def search_with_engine(case: RetrievalInput) -> NearestNeighbors:
        return space.search_texts(case.query_terms, fixture.select_candidates(case), k)

    def search_with_reference(case: RetrievalInput) -> NearestNeighbors:
        return reference.find_nearest(case.query_terms, case.ranked_categories, candidate_limit, k)

    cases = fixture.sample_retrieval_inputs(space, CASE_COUNT)
    warmup_cases = fixture.sample_retrieval_inputs(space, CASE_COUNT)
    product = time_calls(search_with_engine, cases, warmup_cases)
    baseline = time_calls(search_with_reference, cases, warmup_cases[:REFERENCE_WARMUP_COUNT])
    agreement = compute_agreement(product.results, baseline.results)
    candidate_count = np.median([fixture.select_candidates(case).listing_count for case in cases])
    return Measurement(
        f"Steps 4 and 5, {name}",
        product.median_ms,
        "ms",
        baseline=baseline.median_ms,
        baseline_name="plain NumPy",
        least_ratio=_MIN_SPEEDUP,
        check=f"{agreement:.1%} agreement on {candidate_count:,.0f} candidates; "
        f"{product.tail_summary}",
        sound=agreement >= MIN_AGREEMENT,
    )
