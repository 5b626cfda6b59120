"""Tells a store that cannot answer from one that says that a file does not exist."""

from collections.abc import Iterator
from contextlib import contextmanager

ABSENCE_ERRORS = (FileNotFoundError, IsADirectoryError, NotADirectoryError)


class StoreUnavailableError(OSError):
    """The store, or this node's disk, failed. It says nothing about the stored files: retry."""

    @classmethod
    def from_cause(cls, cause: BaseException) -> StoreUnavailableError:
        return cls(f"The artifact store is unavailable ({type(cause).__name__}: {cause}).")


@contextmanager
def convert_store_errors() -> Iterator[None]:
    """Raise StoreUnavailableError for any exception but ABSENCE_ERRORS."""
    try:
        yield
    except (StoreUnavailableError, *ABSENCE_ERRORS):
        raise
    except Exception as error:  # each kind of store has errors of its own
        raise StoreUnavailableError.from_cause(error) from error
