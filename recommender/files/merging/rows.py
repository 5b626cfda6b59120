"""Validated rows as dictionaries."""

from typing import Any

import pyarrow as pa

Row = dict[str, Any]  # values by field, without the null ones


def convert_to_rows(table: pa.Table) -> list[Row]:
    rows: list[Row] = [{} for _ in range(len(table))]
    for name, column in zip(table.column_names, table.columns, strict=True):
        if column.null_count < len(table):
            for row, value in zip(rows, column.to_pylist(), strict=True):
                if value is not None:
                    row[name] = value
    return rows
