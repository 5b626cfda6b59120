"""Validates the storefront's query strings and POST data."""

from typing import Any

from django import forms
from django.core.exceptions import BadRequest
from django.http import QueryDict

from recommender.core.data.dataset import ListingFormat
from recommender.core.index.filters import ItemFilter
from recommender.core.recommenders.registry import RECOMMENDERS
from recommender.core.search.request import SortOrder
from recommender.core.structures.arrays import DAY
from recommender.files.schema import ID, TEXT

OFFER_LABELS = {
    "": "All offers",
    "auction": "Auctions",
    "fixed": "Buy now",
    "ending": "Ending in a day",
}
SORT_LABELS = {
    SortOrder.RELEVANCE: "Best match",
    SortOrder.NEWEST: "Newest",
    SortOrder.ENDING: "Ending soonest",
    SortOrder.PRICE: "Lowest price",
    SortOrder.PRICE_DESCENDING: "Highest price",
}
_ORDER_KINDS = ("watch", "unwatch", "dismiss", "bid", "purchase")
_MAX_ATTRIBUTE_FILTERS = 20
_FORMATS_BY_OFFER = {
    "auction": (ListingFormat.ENGLISH, ListingFormat.RESERVE, ListingFormat.DUTCH),
    "fixed": (ListingFormat.FIXED_PRICE,),
}


def _make_id_field(*, required: bool = False) -> forms.CharField:
    return forms.CharField(max_length=ID.max_length, required=required)


def _make_text_field(*, strip: bool = True) -> forms.CharField:
    return forms.CharField(max_length=TEXT.max_length, required=False, strip=strip)


class _AttributesField(forms.Field):
    """A repeatable `NAME:VALUE` parameter. Cleans to a dictionary, with a name's last value."""

    widget = forms.MultipleHiddenInput

    def to_python(self, value: list[str] | None) -> dict[str, str]:
        pairs = [_make_text_field().clean(text).partition(":")[::2] for text in value or ()]
        if len(pairs) > _MAX_ATTRIBUTE_FILTERS or not all(map(all, pairs)):
            raise forms.ValidationError(f"Give up to {_MAX_ATTRIBUTE_FILTERS}, each as NAME:VALUE.")
        return dict(pairs)


class SearchForm(forms.Form):
    q = _make_text_field()


class SuggestionForm(forms.Form):
    q = _make_text_field(strip=False)  # a final space asks for the next word


class BrowseForm(SearchForm):
    category = _make_id_field()
    offer = forms.ChoiceField(choices=OFFER_LABELS, required=False)
    max_price = forms.FloatField(min_value=0, required=False)
    condition = _make_text_field()
    location = _make_text_field()
    attribute = _AttributesField(required=False)
    sort = forms.ChoiceField(choices=SORT_LABELS, required=False)
    cursor = forms.CharField(required=False)


class ListingForm(SearchForm):
    id = _make_id_field(required=True)
    request_id = _make_id_field()


class OrderForm(ListingForm):
    kind = forms.ChoiceField(choices=[(kind, kind) for kind in _ORDER_KINDS])
    event_id = _make_id_field(required=True)


class AmountForm(forms.Form):
    amount = forms.DecimalField(decimal_places=2, required=False)


class DraftForm(forms.Form):
    title = _make_text_field()
    category = _make_id_field()
    condition = _make_text_field()


class PreferencesForm(forms.Form):
    user_id = _make_id_field()
    recommender = forms.ChoiceField(choices=[(name, name) for name in RECOMMENDERS], required=False)
    afresh = forms.BooleanField(required=False)


def validate_form(form_class: type[forms.Form], data: QueryDict) -> dict[str, Any]:
    """Return the cleaned `data`, or raise BadRequest with the first error."""
    form = form_class(data)
    for name, errors in form.errors.items():
        raise BadRequest(f"{name}: {errors[0]}")
    return form.cleaned_data


def build_filter(parameters: dict[str, Any]) -> ItemFilter:
    """`parameters` is the cleaned data of a `BrowseForm`."""
    return ItemFilter(
        categories=_wrap_value(parameters["category"]),
        conditions=_wrap_value(parameters["condition"]),
        locations=_wrap_value(parameters["location"]),
        attributes=tuple(parameters["attribute"].items()),
        max_price=parameters["max_price"],
        formats=_FORMATS_BY_OFFER.get(parameters["offer"], ()),
        ends_within=DAY if parameters["offer"] == "ending" else None,
    )


def collect_event_filters(parameters: dict[str, Any]) -> dict[str, str]:
    """Return the `filters` of a search event, from the cleaned data of a `BrowseForm`."""
    filters = {name: parameters[name] for name in ("condition", "location") if parameters[name]}
    return {**filters, **parameters["attribute"]}


def _wrap_value(value: str) -> tuple[str, ...]:
    return (value,) if value else ()
