"""Buffers an import's rejected rows until they are stored."""

import json
import weakref
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile
from threading import Lock
from typing import IO, Any

from recommender.files.dialect import Dialect, infer_schema
from recommender.files.rejection import Rejection

RejectedEntry = dict[str, Any]  # file, line, field, message, row and dialect
MAX_DISPLAYED_REJECTIONS = 20


class RejectionCollector:
    """Buffers rejections in an unnamed file in `directory`, which no crash can leave behind."""

    def __init__(self, directory: Path) -> None:
        self.count = 0
        self.first_rejections: list[Rejection] = []
        self.is_shifted = False  # whether the import has --shift-to-now
        self._directory = directory
        self._dialects: dict[tuple[str, str], Dialect] = {}  # by file and table
        self._last_serialized: tuple[Dialect | None, str] = (None, "")
        self._buffer: IO[bytes] | None = None
        self._lock = Lock()  # files are read in one thread and written in another

    def record_dialect(self, file: str, dialect: Dialect) -> None:
        """Keep `dialect` for write-stage rejections of `file`, which have no dialect."""
        self._dialects[file, dialect.table] = dialect

    def add(self, rejection: Rejection) -> None:
        entry = self._build_entry(rejection)
        with self._lock:
            if self._buffer is None:
                self._buffer = TemporaryFile(dir=self._directory)  # noqa: SIM115
                weakref.finalize(self, self._buffer.close)
            self._buffer.write(json.dumps(entry).encode() + b"\n")
            self.count += 1
            if self.count <= MAX_DISPLAYED_REJECTIONS:
                self.first_rejections.append(rejection)

    def iter_entries(self) -> Iterator[RejectedEntry]:
        """Yield every rejection, with its row as text cells. Call it after the last `add`."""
        if self._buffer:
            self._buffer.seek(0)
            yield from map(json.loads, self._buffer)

    def _build_entry(self, rejection: Rejection) -> RejectedEntry:
        row = rejection.row or {}
        dialect = rejection.dialect
        if dialect is None and (schema := infer_schema(row)):
            dialect = self._dialects.get((rejection.file, schema.name), Dialect(schema.name))
            dialect = replace(dialect, value_map={})  # parsed values are mapped already
        return {
            "file": rejection.file,
            "line": rejection.index,
            "field": rejection.field,
            "message": rejection.message,
            "row": dialect.format_values(row) if dialect else row,
            "dialect": self._serialize_dialect(dialect) if dialect and row else "",
        }

    def _serialize_dialect(self, dialect: Dialect) -> str:
        """Caches the last result, since consecutive rejections share a dialect."""
        cached_dialect, text = self._last_serialized
        if dialect != cached_dialect:
            text = replace(dialect, shift_to_now=self.is_shifted).json_text
            self._last_serialized = dialect, text
        return text
