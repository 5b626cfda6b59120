"""The query and response types of the list endpoints."""

from dataclasses import dataclass
from datetime import datetime

from recommender.core.index.filters import NO_FILTER, ItemFilter

MAX_PAGE_SIZE = 1000


class UnknownListingError(LookupError):
    pass


@dataclass(frozen=True)
class ListQuery:
    user_id: str = ""  # empty for an anonymous request
    n: int = 20  # the page size
    recommender: str = ""  # empty: the user's experiment arm, or else the default
    filter: ItemFilter = NO_FILTER
    exclude_seen: bool = False  # omit every listing on which the user has an event
    placement: str = ""
    cursor: str = ""  # the `next` of the previous page
    record: bool = True  # False for a preview, which is neither logged nor counted in metrics


# The response types are not frozen, because that makes them several times slower to construct.
@dataclass
class Explanation:
    kind: str
    text: str
    item_id: str | None = None  # the listing whose title `text` quotes
    query: str | None = None  # the search words that `text` quotes


@dataclass
class Item:
    item_id: str
    title: str
    category_id: str | None
    seller_id: str | None
    price: float | None
    format: str | None
    listed_at: datetime | None
    ends_at: datetime | None
    url: str | None
    image_url: str | None
    promoted: bool  # shown here because its seller paid
    score: float
    reason: Explanation


@dataclass
class ListResponse:
    request_id: str
    recommender: str  # the one that ranked the list
    model_version: int | None
    fallback: str | None  # a key of FALLBACK_DESCRIPTIONS


@dataclass
class ItemList(ListResponse):
    next: str | None
    items: list[Item]


@dataclass
class AlternativeList(ItemList):
    kept_terms: list[str]  # the terms that the list matches: the search's, or else the seed's


@dataclass
class SearchList(ItemList):
    total: int  # the number of matches on all pages, counting duplicates once
    corrected_query: str | None  # None unless a word was corrected
    facets: dict[str, dict[str, int]]  # for each requested name, the number of matches by value


@dataclass
class Suggestions:
    suggestions: list[str]


@dataclass
class Shelf:
    name: str
    title: str
    items: list[Item]


@dataclass
class FrontPage(ListResponse):
    shelves: list[Shelf]


FALLBACK_DESCRIPTIONS = {
    "untrained": "the recommender asked for is not trained, so another answered",
    "no_history": "nothing is known of the user, so the list is not personal",
    "no_match": "nothing that passes the filters is close to what was asked for",
}
