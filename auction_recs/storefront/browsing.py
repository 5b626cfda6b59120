"""The front page, categories, search and its suggestions."""

from typing import Any

from django.http import Http404, HttpResponse, JsonResponse

from auction_recs.storefront.cards import build_card, build_cards
from auction_recs.storefront.context import StorefrontContext, storefront_page
from auction_recs.storefront.facets import FACET_PARAMETERS, build_facets, list_active_filters
from auction_recs.storefront.forms import (
    OFFER_LABELS,
    SORT_LABELS,
    BrowseForm,
    SuggestionForm,
    build_filter,
    collect_event_filters,
    validate_form,
)
from auction_recs.storefront.history import drop_withdrawn_events
from recommender.core.search.engine import MIN_RESULT_COUNT
from recommender.core.search.request import SortOrder
from recommender.services.lists import SearchList
from recommender.services.matching import search
from recommender.services.serving.pipeline import recommendations
from recommender.services.shelves import front_page
from recommender.services.suggestions import suggest_queries

_SHELF_LENGTH = 10
_PAGE_SIZE = 30
_SUGGESTION_COUNT = 8
_ONBOARDING_CLICK_COUNT = 3  # suggested to a new visitor; the first click already personalizes


@storefront_page
def show_front_page(shop: StorefrontContext) -> HttpResponse:
    result = front_page(shop.build_query("front", n=_SHELF_LENGTH, recommender=shop.recommender))
    shelves = [
        (shelf, [build_card(shop, item, result.request_id) for item in shelf.items])
        for shelf in result.shelves
    ]
    events = drop_withdrawn_events(shop.history).events
    recent = list(shop.load_visible_listings(events).values())[:_ONBOARDING_CLICK_COUNT]
    return shop.render_page(
        "front",
        result=result,
        shelves=shelves,
        recent_cards=[build_card(shop, listing) for listing in recent],
        remaining_clicks=range(len(recent) + 1, _ONBOARDING_CLICK_COUNT + 1),
    )


@storefront_page
def browse_listings(shop: StorefrontContext) -> HttpResponse:
    """Show search results or, without `q`, the user's recommendations within a category."""
    parameters = validate_form(BrowseForm, shop.request.GET)
    search_text = parameters["q"]
    category_id = parameters["category"]
    path = shop.category_menu.get_path(category_id)
    if category_id and not path:
        raise Http404
    if search_text and not parameters["cursor"]:
        filters = collect_event_filters(parameters)
        shop.record_event("search", category_id=category_id, query=search_text, filters=filters)
    elif category_id and not parameters["cursor"]:
        shop.record_event("category_view", category_id=category_id)
    load_results = _load_search_results if search_text else _load_recommendations
    return shop.render_page(
        "browse",
        parameters=parameters,
        search_text=search_text,
        path=path,
        category=path[-1] if path else None,
        offer_labels=OFFER_LABELS,
        hidden_parameters=[
            (name, value)
            for name in ("q", *FACET_PARAMETERS)
            for value in shop.request.GET.getlist(name)
        ],
        active_filters=list_active_filters(shop, search_text),
        **load_results(shop, parameters),
    )


@storefront_page
def list_suggestions(shop: StorefrontContext) -> HttpResponse:
    prefix = validate_form(SuggestionForm, shop.request.GET)["q"]
    return JsonResponse(vars(suggest_queries(prefix, _SUGGESTION_COUNT)))


def _load_search_results(shop: StorefrontContext, parameters: dict[str, Any]) -> dict[str, object]:
    search_text = parameters["q"]
    sort = parameters["sort"] or SortOrder.RELEVANCE
    query = shop.build_query("search", **_build_page_fields(parameters))
    result = search(search_text, query, sort)
    return {
        "result": result,
        "cards": build_cards(shop, result, result.corrected_query or search_text),
        "facets": build_facets(shop, search_text, query, sort, result),
        "partial_count": _count_partial_matches(result),
        "sort_labels": SORT_LABELS,
    }


def _count_partial_matches(result: SearchList) -> int:
    """Count the results that match fewer words than the best. They only fill up a short list."""
    if result.total > MIN_RESULT_COUNT:
        return 0
    word_counts = [len((item.reason.query or "").split()) for item in result.items]
    return sum(count < max(word_counts) for count in word_counts)


def _load_recommendations(shop: StorefrontContext, parameters: dict[str, Any]) -> dict[str, object]:
    fields = _build_page_fields(parameters)
    result = recommendations(shop.build_query("category", recommender=shop.recommender, **fields))
    return {
        "result": result,
        "cards": build_cards(shop, result),
        "subcategories": shop.category_menu.list_children(parameters["category"] or None),
    }


def _build_page_fields(parameters: dict[str, Any]) -> dict[str, Any]:
    return {"n": _PAGE_SIZE, "filter": build_filter(parameters), "cursor": parameters["cursor"]}
