"""A row that was not loaded, with the cause."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from recommender.files.dialect import Dialect


@dataclass(frozen=True)
class Rejection:
    index: int  # the line number in a file, or the zero-based index in a request
    field: str | None
    message: str
    row: Mapping[str, object] | None = None
    file: str = ""
    dialect: Dialect | None = None  # if set, `row` holds the cells of `file` as text

    def __str__(self) -> str:
        cause = f"{self.field}: {self.message}" if self.field else self.message
        return f"{self.file}, line {self.index}: {cause}"


RejectionHandler = Callable[[Rejection], None]
