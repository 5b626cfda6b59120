"""The request pipeline that serves every list endpoint."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from recommender.services.lists import ItemList, ListQuery


def recommendations(query: ListQuery) -> ItemList:
    """Return one user's list for `query`."""
    # Imported here, so that the admin can use this package without loading the numerical stack.
    from recommender.services.serving import pipeline

    return pipeline.recommendations(query)
