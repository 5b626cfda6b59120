"""`related` and `rerank`. The handlers' docstrings are their descriptions in the OpenAPI schema."""

from dataclasses import replace

from django.http import HttpRequest
from drf_spectacular.utils import OpenApiExample, extend_schema

from recommender.api import list_views
from recommender.api.endpoint import Endpoint
from recommender.api.errors import ApiError
from recommender.api.openapi import build_field_schema, build_object_schema
from recommender.api.query_parameters import QueryParameter, QueryParser
from recommender.api.request_body import read_json_object
from recommender.core.data import names
from recommender.files.schema import ID, TEXT
from recommender.services.lists import MAX_PAGE_SIZE, ItemList
from recommender.services.related import find_related
from recommender.services.reranking import rerank_items

_DEFAULT_RELATED_COUNT = 10
_RELATED_PARSER = QueryParser(
    list_views.SEED_ID,
    QueryParameter(
        "kind", "`also_viewed` by default.", choices=[kind.value for kind in names.RelatedKind]
    ),
    replace(list_views.USER_ID, description="Omits what this user sells or has dismissed."),
    replace(list_views.PAGE_SIZE, description="How many listings. 10 by default."),
    replace(list_views.RECOMMENDER, choices=names.RELATED),
    list_views.CURSOR,
    *list_views.COMMON_PARAMETERS,
)
_RERANK_PARSER = QueryParser(
    replace(list_views.PAGE_SIZE, description="How many listings. All by default."),
    replace(list_views.RECOMMENDER, choices=names.RERANK),
    list_views.CURSOR,
    *list_views.COMMON_PARAMETERS,
)
_RERANK_FIELDS = {
    "user_id": build_field_schema(ID) | {"description": list_views.USER_ID.description},
    "item_ids": {
        "type": "array",
        "items": build_field_schema(ID),
        "maxItems": MAX_PAGE_SIZE,
        "description": "Your hits, best first.",
    },
    "query": build_field_schema(TEXT) | {"description": "The search that found them."},
}
_RERANK_EXAMPLE = {"user_id": "ann", "item_ids": ["lot-7", "lot-8"], "query": "baby piano"}


class RelatedView(Endpoint):
    scopes = {"GET": "read"}

    @list_views.document_list_view(
        "related",
        "Also viewed, and complements",
        _RELATED_PARSER,
        ItemList,
        "Best first.",
        extra_statuses=[404],
    )
    def get(self, request: HttpRequest) -> ItemList:
        """What others viewed with the listing, or what goes with it. A new listing has both."""
        values = _RELATED_PARSER.parse_request(request)
        item_id = values.pop("item_id")
        kind = values.pop("kind", names.RelatedKind.ALSO_VIEWED)
        query = list_views.build_list_query(values, n=_DEFAULT_RELATED_COUNT)
        return find_related(item_id, kind, query)


class RerankView(Endpoint):
    scopes = {"POST": "read"}

    @extend_schema(request={"application/json": build_object_schema(_RERANK_FIELDS, "item_ids")})
    @list_views.document_list_view(
        "rerank",
        "Rerank your own hits",
        _RERANK_PARSER,
        ItemList,
        "Best first.",
        extra_statuses=[408, 413],
        examples=[OpenApiExample("hits", _RERANK_EXAMPLE, request_only=True)],
    )
    def post(self, request: HttpRequest) -> ItemList:
        """Those of the listings that are live and pass the filters, in this user's order. Where
        nothing is known, your order is kept."""
        values = _RERANK_PARSER.parse_request(request)
        body = read_json_object(request, *_RERANK_FIELDS)
        item_ids = _parse_item_ids(body.get("item_ids"))
        user_id = _parse_optional_text(list_views.USER_ID, body.get("user_id"))
        search_text = _parse_optional_text(list_views.SEARCH_TEXT, body.get("query"))
        query = list_views.build_list_query(values, n=MAX_PAGE_SIZE, user_id=user_id)
        return rerank_items(item_ids, query, search_text)


def _parse_optional_text(parameter: QueryParameter, value: object) -> str:
    if value is None:
        return ""
    if type(value) not in (str, int):
        raise ApiError(400, f"{parameter.name} must be a string.", parameter.name)
    text: str = parameter.parse_value(str(value).strip())
    return text


def _parse_item_ids(values: object) -> list[str]:
    if not isinstance(values, list) or not set(map(type, values)) <= {str, int}:
        raise ApiError(400, "item_ids is required, as an array of strings.", "item_ids")
    if len(values) > MAX_PAGE_SIZE:
        message = f"item_ids must have at most {MAX_PAGE_SIZE:,} ids, got {len(values):,}."
        raise ApiError(400, message, "item_ids")
    item_ids = [str(value).strip() for value in values]
    if max(map(len, item_ids), default=0) > ID.max_length:
        message = f"Each of item_ids must have at most {ID.max_length:,} characters."
        raise ApiError(400, message, "item_ids")
    return item_ids
