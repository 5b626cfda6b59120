"""The list endpoints. The handlers' docstrings are their descriptions in the OpenAPI schema."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from django.http import HttpRequest
from drf_spectacular.utils import OpenApiExample, extend_schema

from recommender.api.endpoint import Endpoint
from recommender.api.errors import ApiError
from recommender.api.openapi import ViewDecorator, build_responses
from recommender.api.query_parameters import QueryParameter, QueryParser
from recommender.core.data import names
from recommender.core.data.dataset import ListingFormat
from recommender.core.index.coordinates import Circle
from recommender.core.index.filters import NO_FILTER, ItemFilter
from recommender.core.recommenders.registry import RECOMMENDERS
from recommender.core.search.request import SortOrder
from recommender.files.schema import FORMATS, TEXT
from recommender.services.lists import (
    MAX_PAGE_SIZE,
    AlternativeList,
    FrontPage,
    ItemList,
    ListQuery,
    SearchList,
    Suggestions,
)
from recommender.services.matching import alternatives, search
from recommender.services.serving.pipeline import recommendations
from recommender.services.shelves import front_page
from recommender.services.suggestions import suggest_queries

USER_ID = QueryParameter(
    "user_id", "Leave it out for a stranger. An unknown id is fine.", example="ann"
)
PAGE_SIZE = QueryParameter(
    "n", "How many listings. 20 by default.", int, minimum=1, maximum=MAX_PAGE_SIZE
)
RECOMMENDER = QueryParameter("recommender", "Instead of the default.", choices=RECOMMENDERS)
_PLACEMENT = QueryParameter("placement", "Your name for where the list is shown.", max_length=50)
CURSOR = QueryParameter("cursor", "The `next` of the page before.", max_length=60_000)
_REPEATABLE_TEXT: dict[str, Any] = {"is_repeatable": True, "max_length": TEXT.max_length}
# Keyed by the `ItemFilter` field that each parameter sets. `near` and `radius_km` set `within`.
_FILTER_PARAMETERS = {
    "categories": QueryParameter("category_id", "In any of these, or below.", is_repeatable=True),
    "min_price": QueryParameter("min_price", "The current price is at least this.", float),
    "max_price": QueryParameter("max_price", "The current price is at most this.", float),
    "formats": QueryParameter("format", "Any of these.", choices=FORMATS, is_repeatable=True),
    "locations": QueryParameter("location", "Any of these, in any case.", **_REPEATABLE_TEXT),
    "ends_within": QueryParameter("ends_within", "Seconds.", float),
    "attributes": QueryParameter(
        "attribute",
        "`NAME:VALUE`. Every name, with any of its values.",
        is_pair=True,
        **_REPEATABLE_TEXT,
    ),
    "sellers": QueryParameter("seller_id", "Sold by any of these.", is_repeatable=True),
    "conditions": QueryParameter("condition", "Any of these, in any case.", **_REPEATABLE_TEXT),
    "min_seller_rating": QueryParameter(
        "min_seller_rating", "The seller's rating is at least this.", float, maximum=1
    ),
    "listed_after": QueryParameter("listed_after", "Listed later than this.", datetime),
    "near": QueryParameter("near", "`LAT,LON` in degrees. Needs `radius_km`.", is_position=True),
    "radius_km": QueryParameter("radius_km", "At most this far from `near`.", float),
    "exclude_categories": QueryParameter(
        "exclude_category_id", "In none of these, nor below.", is_repeatable=True
    ),
    "exclude_sellers": QueryParameter(
        "exclude_seller_id", "Sold by none of these.", is_repeatable=True
    ),
    "exclude_attributes": QueryParameter(
        "exclude_attribute", "`NAME:VALUE`.", is_pair=True, **_REPEATABLE_TEXT
    ),
    "exclude_items": QueryParameter(
        "exclude", "Item ids. Commas may join them.", is_repeatable=True, max_length=20_000
    ),
}
_FILTER_FIELDS = {parameter.name: field for field, parameter in _FILTER_PARAMETERS.items()}
_EXCLUDE_SEEN = QueryParameter(
    "exclude_seen", "Omit every listing on which `user_id` has an event.", bool
)
COMMON_PARAMETERS = (_PLACEMENT, _EXCLUDE_SEEN, *_FILTER_PARAMETERS.values())

_RECOMMENDATIONS_PARSER = QueryParser(USER_ID, PAGE_SIZE, RECOMMENDER, CURSOR, *COMMON_PARAMETERS)
_FRONT_PAGE_PARSER = QueryParser(
    USER_ID,
    replace(PAGE_SIZE, description="How many listings on each shelf. 10 by default.", maximum=50),
    RECOMMENDER,
    *COMMON_PARAMETERS,
)
SEARCH_TEXT = QueryParameter(
    "query", "What the buyer typed.", max_length=TEXT.max_length, example="baby piano"
)
SEED_ID = QueryParameter("item_id", "The seed, live or not.", required=True, example="lot-7")
_ALTERNATIVES_PARSER = QueryParser(
    SEED_ID,
    replace(
        SEARCH_TEXT, description="The search that led to it. By default, the user's recent ones."
    ),
    USER_ID,
    replace(PAGE_SIZE, description="How many listings. 5 by default."),
    replace(RECOMMENDER, choices=names.ALTERNATIVES),
    CURSOR,
    *COMMON_PARAMETERS,
)
_MAX_FACET_COUNT = 20
_SEARCH_PARSER = QueryParser(
    replace(SEARCH_TEXT, required=True),
    replace(USER_ID, description="Personalizes the order by relevance. An unknown id is fine."),
    PAGE_SIZE,
    QueryParameter("sort", "`relevance` by default.", choices=[order.value for order in SortOrder]),
    QueryParameter(
        "facets",
        f"Up to {_MAX_FACET_COUNT} names, whose values are counted: `category_id`, `format`, "
        "`condition`, `location` or an attribute's. Commas may join them.",
        **_REPEATABLE_TEXT,
    ),
    CURSOR,
    *COMMON_PARAMETERS,
)
_DEFAULT_SUGGESTION_COUNT = 10
_SUGGEST_PARSER = QueryParser(
    QueryParameter(
        "prefix",
        "What the buyer has typed. After a final space, the next word is suggested.",
        required=True,
        keeps_spaces=True,
        example="baby pi",
    ),
    replace(PAGE_SIZE, description="How many suggestions. 10 by default.", maximum=20),
)

_EXAMPLE_RESPONSE = {
    "request_id": "01a3185c50002f1e6b7a9c40d3e85b17",
    "recommender": "tfidf",
    "model_version": 3,
    "fallback": None,
    "next": "fPmvTq0Oan3Vx8Ay",
    "items": [
        {
            "item_id": "lot-7",
            "title": "Baby piano",
            "category_id": "toy-music",
            "seller_id": "sam",
            "price": 12.5,
            "format": "english",
            "listed_at": "2039-12-25T18:00:00Z",
            "ends_at": "2040-01-01T18:00:00Z",
            "url": None,
            "image_url": None,
            "promoted": False,
            "score": 0.82,
            "reason": {
                "kind": "similar",
                "text": "Like your search for “toy piano”",
                "item_id": None,
                "query": "toy piano",
            },
        }
    ],
}


def build_list_query(values: dict[str, Any], **defaults: Any) -> ListQuery:
    """Convert the parsed query parameters `values`, from which the filters are removed."""
    filter_names = _FILTER_FIELDS.keys() & values
    filter_values = {_FILTER_FIELDS[name]: values.pop(name) for name in filter_names}
    item_filter = _build_item_filter(filter_values) if filter_values else NO_FILTER
    return ListQuery(**defaults | values, filter=item_filter)


def _build_item_filter(values: dict[str, Any]) -> ItemFilter:
    if "formats" in values:
        values["formats"] = [ListingFormat[name.upper()] for name in values["formats"]]
    if "near" in values or "radius_km" in values:
        for name in {"near", "radius_km"} - values.keys():
            raise ApiError(400, f"near and radius_km go together, but {name} is missing.", name)
        latitude, longitude = values.pop("near")
        values["within"] = Circle(latitude, longitude, values.pop("radius_km"))
    if excluded := values.get("exclude_items"):
        # An id may itself contain a comma, so the unsplit value stays excluded too.
        excluded += [part.strip() for ids in excluded if "," in ids for part in ids.split(",")]
    fields: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value for name, value in values.items()
    }
    return ItemFilter(**fields)


def _split_facet_names(values: Sequence[str]) -> list[str]:
    names = dict.fromkeys(name.strip() for value in values for name in value.split(","))
    names.pop("", None)
    if len(names) > _MAX_FACET_COUNT:
        raise ApiError(400, f"facets must be at most {_MAX_FACET_COUNT} names.", "facets")
    return list(names)


def document_list_view(
    operation_id: str,
    summary: str,
    parser: QueryParser,
    response_type: type,
    response_description: str,
    *,
    extra_statuses: Sequence[int] = (),
    examples: Sequence[OpenApiExample] | None = None,
) -> ViewDecorator:
    return extend_schema(
        operation_id=operation_id,
        summary=summary,
        tags=["Lists"],
        parameters=parser.to_openapi(),
        responses=build_responses(response_type, response_description, *extra_statuses),
        examples=examples,
    )


class RecommendationsView(Endpoint):
    scopes = {"GET": "read"}

    @document_list_view(
        "recommendations",
        "A user's list",
        _RECOMMENDATIONS_PARSER,
        ItemList,
        "Best first.",
        examples=[OpenApiExample("list", _EXAMPLE_RESPONSE, response_only=True)],
    )
    def get(self, request: HttpRequest) -> ItemList:
        """Live listings for one user. Filters apply before ranking, so pages come full."""
        return recommendations(build_list_query(_RECOMMENDATIONS_PARSER.parse_request(request)))


class FrontPageView(Endpoint):
    scopes = {"GET": "read"}

    @document_list_view(
        "front_page", "A user's front page", _FRONT_PAGE_PARSER, FrontPage, "No listing twice."
    )
    def get(self, request: HttpRequest) -> FrontPage:
        """All the shelves in one call. Empty ones are left out."""
        return front_page(build_list_query(_FRONT_PAGE_PARSER.parse_request(request), n=10))


class AlternativesView(Endpoint):
    scopes = {"GET": "read"}

    @document_list_view(
        "alternatives",
        "A listing's alternatives",
        _ALTERNATIVES_PARSER,
        AlternativeList,
        "Best first.",
        extra_statuses=[404],
    )
    def get(self, request: HttpRequest) -> AlternativeList:
        """Like the listing, in the ways that the buyer's search cared about."""
        values = _ALTERNATIVES_PARSER.parse_request(request)
        item_id = values.pop("item_id")
        search_text = values.pop("query", "")
        return alternatives(item_id, build_list_query(values, n=5), search_text)


class SearchView(Endpoint):
    scopes = {"GET": "read"}

    @document_list_view("search", "Search", _SEARCH_PARSER, SearchList, "In the order of `sort`.")
    def get(self, request: HttpRequest) -> SearchList:
        """Live listings with all of the query's words. If few have, those with some follow."""
        values = _SEARCH_PARSER.parse_request(request)
        search_text = values.pop("query")
        sort = values.pop("sort", SortOrder.RELEVANCE)
        facet_names = _split_facet_names(values.pop("facets", ()))
        return search(search_text, build_list_query(values), sort, facet_names)


class SuggestView(Endpoint):
    scopes = {"GET": "read"}

    @document_list_view("suggest", "Complete a query", _SUGGEST_PARSER, Suggestions, "Best first.")
    def get(self, request: HttpRequest) -> Suggestions:
        """Queries that many people made, then phrases of titles. Each finds a live listing."""
        values = _SUGGEST_PARSER.parse_request(request)
        return suggest_queries(values["prefix"], values.get("n", _DEFAULT_SUGGESTION_COUNT))
