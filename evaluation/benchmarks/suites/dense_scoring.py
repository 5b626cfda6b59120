"""Dense scoring against FAISS and against pgvector, all exact and on the same candidates."""

import time
from collections.abc import Iterator
from importlib.util import find_spec
from typing import NamedTuple

from django.db import connection

from evaluation.benchmarks.baselines import vector_search
from evaluation.benchmarks.harness.engine_fixture import (
    CASE_COUNT,
    MIN_AGREEMENT,
    EngineFixture,
    RetrievalInput,
    compute_agreement,
    get_engine_fixture,
)
from evaluation.benchmarks.harness.measurement import Measurement
from evaluation.benchmarks.harness.timing import TimedCalls, time_calls
from evaluation.benchmarks.harness.workspace import BenchmarkConfig
from recommender.core.structures.arrays import Floats
from recommender.core.vectors.vector_space import NearestNeighbors
from recommender.services.db.sql import open_cursor

_SQL_CASE_COUNT = 12
_SQL_WARMUP_COUNT = 2
_FAISS_WARMUP_COUNT = 10
_MIN_SPEEDUPS = {"FAISS": 3, "pgvector": 10}


class _DenseCase(NamedTuple):
    retrieval_input: RetrievalInput
    query_vectors: Floats  # shape (queries, dimensions)
    categories: list[int]  # the result of step 4, which is not timed for the baselines


def measure_dense_scoring(config: BenchmarkConfig) -> Iterator[Measurement]:
    fixture = get_engine_fixture(config)
    reference = fixture.dense_reference
    k = fixture.parameters.matches_per_query
    all_cases = [
        _DenseCase(
            retrieval_input,
            reference.space.embed_texts(retrieval_input.query_terms),
            fixture.select_candidates(retrieval_input).categories.tolist(),
        )
        for retrieval_input in fixture.sample_retrieval_inputs(reference.space, CASE_COUNT)
    ]
    cases = all_cases[::2]
    warmup_cases = all_cases[1::2]
    candidate_limit = fixture.parameters.n_cand_items
    expected = [reference.find_nearest(*case.retrieval_input, candidate_limit, k) for case in cases]

    def search_with_engine(case: _DenseCase) -> NearestNeighbors:
        scope = fixture.select_candidates(case.retrieval_input)
        return reference.space.search_vectors(case.query_vectors, scope, k)

    if find_spec("faiss"):
        baseline = _time_faiss(fixture, cases, warmup_cases[:_FAISS_WARMUP_COUNT])
        product = time_calls(search_with_engine, cases, warmup_cases)
        yield _build_measurement("FAISS", product, baseline, expected)
    else:
        yield Measurement("Dense scoring, beside FAISS", 0, "", check="needs the extra `baselines`")
    # Wall-clock time on both sides, because pgvector runs in another process.
    sql_cases = cases[:_SQL_CASE_COUNT]
    product = time_calls(search_with_engine, sql_cases, warmup_cases, time.perf_counter)
    baseline = _time_pgvector(fixture, sql_cases)
    yield _build_measurement("pgvector", product, baseline, expected[:_SQL_CASE_COUNT])


def _build_measurement(
    baseline_name: str,
    product: TimedCalls[NearestNeighbors],
    baseline: TimedCalls[NearestNeighbors],
    expected: list[NearestNeighbors],
) -> Measurement:
    agreement = compute_agreement(product.results, expected)
    baseline_agreement = compute_agreement(baseline.results, expected)
    return Measurement(
        f"Dense scoring, beside {baseline_name}",
        product.median_ms,
        "ms",
        baseline=baseline.median_ms,
        baseline_name=baseline_name,
        least_ratio=_MIN_SPEEDUPS[baseline_name],
        check=f"{agreement:.1%} agreement; {baseline_name} has {baseline_agreement:.1%}",
        sound=agreement >= MIN_AGREEMENT,
    )


def _time_faiss(
    fixture: EngineFixture, cases: list[_DenseCase], warmup_cases: list[_DenseCase]
) -> TimedCalls[NearestNeighbors]:
    search = vector_search.FaissSearch(fixture.dense_reference)
    k = fixture.parameters.matches_per_query
    return time_calls(
        lambda case: search.search_categories(case.query_vectors, case.categories, k),
        cases,
        warmup_cases,
    )


def _time_pgvector(fixture: EngineFixture, cases: list[_DenseCase]) -> TimedCalls[NearestNeighbors]:
    """Return the timings of whichever statement is faster."""
    k = fixture.parameters.matches_per_query
    statements = vector_search.build_pgvector_statements(fixture.parameters.n_searches, k)
    categories = {category for case in cases for category in case.categories}
    with open_cursor() as cursor:

        def time_statement(statement: str) -> TimedCalls[NearestNeighbors]:
            def search_case(case: _DenseCase) -> NearestNeighbors:
                return vector_search.query_pgvector(
                    cursor, statement, case.query_vectors, case.categories, k
                )

            return time_calls(search_case, cases, cases[:_SQL_WARMUP_COUNT], time.perf_counter)

        try:
            vector_search.create_pgvector_table(cursor, fixture.dense_reference, categories)
            return min(map(time_statement, statements), key=lambda timing: timing.median_ms)
        finally:
            connection.close()  # drops the temporary table and the session's settings
