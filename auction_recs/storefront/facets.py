"""The facets of a search, as links that add or remove one filter."""

from collections import Counter
from dataclasses import dataclass, replace

from django.http import QueryDict

from auction_recs.storefront.context import StorefrontContext
from recommender.core.text.tokenizer import normalize_text
from recommender.models import Listing
from recommender.services.lists import ListQuery, SearchList
from recommender.services.matching import search

_PARAMETER_BY_FIELD = {"category_id": "category", "condition": "condition", "location": "location"}
FACET_PARAMETERS = (*_PARAMETER_BY_FIELD.values(), "attribute")
# An attribute with such a name would be counted as the field, or take the field's heading.
_RESERVED_NAMES = {*_PARAMETER_BY_FIELD, "category", "format"}
_ATTRIBUTE_COUNT = 4
_VALUE_COUNT = 8


@dataclass(frozen=True)
class FilterLink:
    label: str
    href: str
    match_count: int = 0


def build_facets(
    shop: StorefrontContext, search_text: str, query: ListQuery, sort: str, result: SearchList
) -> list[tuple[str, list[FilterLink]]]:
    """Return each heading with the values that would narrow `result`, which answered `query`.

    The attribute names come from the results, so counting takes a second, unlogged search.
    """
    names = [*_PARAMETER_BY_FIELD, *_find_attribute_names(result)]
    facets = search(search_text, replace(query, record=False), sort, names).facets
    sections = []  # a template could not iterate a dict that has the key "items"
    for name, counts in facets.items():
        links = [
            _build_facet_link(shop, name, value, count)
            for value, count in counts.items()
            if count < result.total
            and (name != "category_id" or shop.category_menu.get_path(value))
        ]
        if links:
            sections.append((_PARAMETER_BY_FIELD.get(name, name), links[:_VALUE_COUNT]))
    return sections


def list_active_filters(shop: StorefrontContext, search_text: str) -> list[FilterLink]:
    """Return a link that removes each selected facet value. A category is one only in a search."""
    parameters = shop.request.GET
    links = []
    for name in FACET_PARAMETERS:
        values = list(filter(None, parameters.getlist(name)))
        for value in values if search_text or name != "category" else []:
            href = _replace_parameter(parameters, name, [each for each in values if each != value])
            links.append(FilterLink(_format_value(shop, name, value), href))
    return links


def _find_attribute_names(result: SearchList) -> list[str]:
    """Return the most frequent attribute names of the listings in `result`."""
    listings = Listing.objects.filter(pk__in=[item.item_id for item in result.items]).order_by("pk")
    counts = Counter(
        normalize_text(name)
        for attributes in listings.values_list("attributes", flat=True)
        for name in attributes or ()
        if ":" not in name  # which would make NAME:VALUE ambiguous
    )
    names = [name for name, _ in counts.most_common() if name not in _RESERVED_NAMES]
    return names[:_ATTRIBUTE_COUNT]


def _build_facet_link(shop: StorefrontContext, name: str, value: str, count: int) -> FilterLink:
    parameters = shop.request.GET
    if parameter := _PARAMETER_BY_FIELD.get(name):
        href = _replace_parameter(parameters, parameter, [value])
        return FilterLink(_format_value(shop, parameter, value), href, count)
    others = [pair for pair in parameters.getlist("attribute") if not pair.startswith(f"{name}:")]
    href = _replace_parameter(parameters, "attribute", [*others, f"{name}:{value}"])
    return FilterLink(value, href, count)


def _format_value(shop: StorefrontContext, parameter: str, value: str) -> str:
    if parameter == "category" and (path := shop.category_menu.get_path(value)):
        return path[-1].name
    return value.replace(":", ": ", 1) if parameter == "attribute" else value


def _replace_parameter(parameters: QueryDict, name: str, values: list[str]) -> str:
    """Return the query string of the first page, with `values` for `name`."""
    parameters = parameters.copy()
    parameters.setlist(name, values)
    parameters.pop("cursor", None)
    return f"?{parameters.urlencode()}"
