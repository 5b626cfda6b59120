"""`GET audience`. The handler's docstring is its description in the OpenAPI schema."""

from dataclasses import replace

from django.http import HttpRequest

from recommender.api.endpoint import Endpoint
from recommender.api.list_views import PAGE_SIZE, SEED_ID, document_list_view
from recommender.api.query_parameters import QueryParser
from recommender.services.audience import Audience, find_audience

_DEFAULT_USER_COUNT = 100
_AUDIENCE_PARSER = QueryParser(
    replace(SEED_ID, description="A live listing, however new."),
    replace(PAGE_SIZE, description=f"How many users. {_DEFAULT_USER_COUNT} by default."),
)


class AudienceView(Endpoint):
    scopes = {"GET": "audience"}

    @document_list_view(
        "audience",
        "The users who may want a listing",
        _AUDIENCE_PARSER,
        Audience,
        "Best first.",
        extra_statuses=[404],
    )
    def get(self, request: HttpRequest) -> Audience:
        """Outbid buyers of similar lots come first. Each reason is addressed to its user."""
        values = _AUDIENCE_PARSER.parse_request(request)
        return find_audience(values["item_id"], values.get("n", _DEFAULT_USER_COUNT))
