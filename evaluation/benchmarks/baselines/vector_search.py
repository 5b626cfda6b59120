"""Exact dense search with FAISS and with pgvector, over the engine's own candidates."""

# ruff: noqa: S608 - statements are composed of constants and numbers

import struct
from collections.abc import Iterable

import numpy as np

from evaluation.benchmarks.baselines.numpy_reference import DenseReference
from recommender.core.structures.arrays import Floats
from recommender.core.vectors.vector_space import NearestNeighbors
from recommender.services.db.sql import Cursor


class FaissSearch:
    """Keeps a flat index for each category, so that a search gathers and filters nothing."""

    def __init__(self, reference: DenseReference) -> None:
        import faiss  # from the optional extra `baselines`

        self._indexes_and_rows = {}
        for category, positions in reference.catalogue.positions_by_category.items():
            index = faiss.IndexFlatIP(reference.vectors.shape[1])
            index.add(reference.vectors[positions])
            self._indexes_and_rows[category] = (index, reference.catalogue.rows[positions])

    def search_categories(self, queries: Floats, categories: list[int], k: int) -> NearestNeighbors:
        """Return the `k` listings in `categories` nearest to each row of `queries`."""
        cosine_blocks = []
        row_blocks = []
        for category in categories:
            index, category_rows = self._indexes_and_rows[category]
            category_cosines, positions = index.search(queries, k)
            cosine_blocks.append(category_cosines)
            row_blocks.append(category_rows[positions])
        cosines = np.hstack(cosine_blocks)
        top_columns = np.argsort(-cosines, axis=1)[:, :k]
        return NearestNeighbors(
            np.take_along_axis(np.hstack(row_blocks), top_columns, axis=1),
            np.take_along_axis(cosines, top_columns, axis=1),
        )


def create_pgvector_table(
    cursor: Cursor, reference: DenseReference, categories: Iterable[int]
) -> None:
    """Load the listings of `categories` into an in-memory temporary table, sorted by category."""
    cursor.execute("SET temp_buffers = '1GB'; SET work_mem = '256MB'")
    cursor.execute("CREATE TEMP TABLE candidate (index_row int, category int, vector halfvec)")
    halfvec_header = struct.pack(">hh", reference.vectors.shape[1], 0)
    with cursor.copy("COPY candidate FROM STDIN (FORMAT binary)") as copy:
        copy.set_types(["int4", "int4", "bytea"])
        for category in sorted(categories):
            positions = reference.catalogue.positions_by_category[category]
            rows = reference.catalogue.rows[positions].tolist()
            vectors = reference.vectors[positions].astype(">f2")
            for row, vector in zip(rows, vectors, strict=True):
                copy.write_row((row, category, halfvec_header + vector.tobytes()))
    cursor.execute("CREATE INDEX ON candidate (category); ANALYZE candidate")


def build_pgvector_statements(query_count: int, k: int) -> tuple[str, str]:
    """Return two equivalent top-`k` statements: one scan for each query, and one shared scan."""
    source = "FROM candidate WHERE category = ANY(%(categories)s::int[])"
    distances = [
        f"vector <#> (SELECT %(q{query})s::text::halfvec) AS d{query}"
        for query in range(query_count)
    ]

    def select_top_k(query: int, relation: str) -> str:
        return f"(SELECT {query}, index_row, d{query} FROM {relation} ORDER BY 3 LIMIT {k})"

    separate_scans = " UNION ALL ".join(
        select_top_k(query, f"(SELECT index_row, {distance} {source}) scored")
        for query, distance in enumerate(distances)
    )
    shared_scan = (
        f"WITH scored AS MATERIALIZED (SELECT index_row, {', '.join(distances)} {source}) "
    )
    shared_scan += " UNION ALL ".join(select_top_k(query, "scored") for query in range(query_count))
    return separate_scans, shared_scan


def query_pgvector(
    cursor: Cursor, statement: str, queries: Floats, categories: list[int], k: int
) -> NearestNeighbors:
    """Run a `statement` of `build_pgvector_statements` for the rows of `queries`."""
    params = {f"q{query}": str(vector) for query, vector in enumerate(queries.tolist())}
    records = cursor.execute(statement, {**params, "categories": categories}).fetchall()
    neighbours = NearestNeighbors(np.full((len(queries), k), -1), np.zeros((len(queries), k)))
    next_ranks = [0] * len(queries)
    for query, row, negative_cosine in records:
        neighbours.rows[query, next_ranks[query]] = row
        neighbours.cosines[query, next_ranks[query]] = -negative_cosine
        next_ranks[query] += 1
    return neighbours
