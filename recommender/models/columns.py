"""Column types that the tables share."""

from typing import Any

from django.db import models


class CurrentTransaction(models.Func):
    function = "pg_current_xact_id"


class TransactionField(models.Field[Any, Any]):
    """The transaction that last wrote the row, which is the change feed's cursor."""

    def __init__(self, **options: Any) -> None:
        options.update(db_default=CurrentTransaction(), db_index=True, editable=False)
        super().__init__(**options)

    def db_type(self, connection: object) -> str:
        return "xid8"


class IdField(models.TextField[Any, Any]):
    """A marketplace's own id, compared byte by byte: exact, and the fastest to index."""

    def __init__(self, *args: Any, **options: Any) -> None:
        options["db_collation"] = "C"
        super().__init__(*args, **options)
