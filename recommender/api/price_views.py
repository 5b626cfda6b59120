"""The price endpoint. The handler's docstring is its description in the OpenAPI schema."""

from django.http import HttpRequest
from drf_spectacular.utils import extend_schema

from recommender.api.endpoint import Endpoint
from recommender.api.errors import ApiError
from recommender.api.openapi import build_responses
from recommender.api.query_parameters import QueryParameter, QueryParser
from recommender.files.parsing.descriptions import convert_description
from recommender.files.schema import FORMATS, MAX_DESCRIPTION_LENGTH, TEXT
from recommender.services.prices import (
    DEFAULT_COMPARABLE_COUNT,
    MAX_COMPARABLE_COUNT,
    DraftListing,
    PriceEstimate,
    estimate_draft_price,
    estimate_listing_price,
)

_MAX_ATTRIBUTE_COUNT = 100
_PARSER = QueryParser(
    QueryParameter("item_id", "A stored listing, live or not. Send this or `title`."),
    QueryParameter(
        "title",
        "The title of a listing that is not posted. The parameters up to `n` describe it.",
        max_length=TEXT.max_length,
        example="Baby piano",
    ),
    QueryParameter("category_id", "Its category."),
    QueryParameter(
        "attribute",
        f"`NAME:VALUE`, up to {_MAX_ATTRIBUTE_COUNT} times.",
        is_pair=True,
        is_repeatable=True,
        max_length=TEXT.max_length,
    ),
    QueryParameter("description", "Plain text or HTML.", max_length=MAX_DESCRIPTION_LENGTH),
    QueryParameter("condition", "Its condition.", max_length=TEXT.max_length),
    QueryParameter("seller_id", "Its seller."),
    QueryParameter("format", "Its format.", choices=FORMATS),
    QueryParameter("start_price", "The price at which bidding opens.", float),
    QueryParameter(
        "n",
        f"How many comparable sales. {DEFAULT_COMPARABLE_COUNT} by default.",
        int,
        maximum=MAX_COMPARABLE_COUNT,
    ),
)


class PriceEstimateView(Endpoint):
    scopes = {"GET": "read"}

    @extend_schema(
        operation_id="price_estimate",
        summary="What a lot will sell for",
        tags=["Prices"],
        parameters=_PARSER.to_openapi(),
        responses=build_responses(PriceEstimate, "Nulls and a `reason` if there is none.", 404),
    )
    def get(self, request: HttpRequest) -> PriceEstimate:
        """The closing price with an 80% interval, from the site's own sales and any live bids."""
        values = _PARSER.parse_request(request)
        comparable_count = values.pop("n", DEFAULT_COMPARABLE_COUNT)
        if item_id := values.pop("item_id", None):
            if name := next(iter(values), None):
                raise ApiError(400, f"{name} cannot be combined with item_id.", name)
            return estimate_listing_price(item_id, comparable_count)
        if "title" not in values:
            raise ApiError(400, "item_id or title is required.", "item_id")
        attributes = tuple(values.pop("attribute", ()))
        if len(attributes) > _MAX_ATTRIBUTE_COUNT:
            message = f"attribute may be given at most {_MAX_ATTRIBUTE_COUNT} times."
            raise ApiError(400, message, "attribute")
        description = convert_description(values.pop("description", "")) or ""
        draft = DraftListing(**values, attributes=attributes, description=description)
        return estimate_draft_price(draft, comparable_count)
