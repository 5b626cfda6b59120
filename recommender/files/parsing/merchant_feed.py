"""The columns of a Google Merchant product feed that are not synonyms of a field."""

from collections.abc import Iterable, Mapping

import orjson
import pyarrow as pa
import pyarrow.compute as pc

from recommender.files.errors import DataError, quote_value
from recommender.files.parsing.synonyms import normalize_name
from recommender.files.parsing.values import NULL_VALUES, ValueParser, get_current_time
from recommender.files.schema import CLEAR, FEED_ATTRIBUTES, FEED_FIELDS

_LIST_ATTRIBUTES = ("color", "material")  # the specification separates their values with "/"
_SIGNATURE_NAMES = {"link", "imagelink", "availability", "producttype", "googleproductcategory"}
_AVAILABLE = {"instock", "preorder", "backorder", "availablefororder", "limitedavailability"}
_UNAVAILABLE = {"outofstock", "discontinued"}


def is_merchant_feed(names: Iterable[str]) -> bool:
    normalized = set(map(normalize_name, names))
    return "id" in normalized and not normalized.isdisjoint(_SIGNATURE_NAMES)


def convert_feed_columns(
    columns: Mapping[str, pa.Array], file: str, parser: ValueParser
) -> dict[str, pa.Array]:
    """Replace the FEED_FIELDS in `columns` with attributes, quantity and price."""
    feed = {name: _trim_cells(columns[name]) for name in FEED_FIELDS if name in columns}
    result = {name: column for name, column in columns.items() if name not in feed}

    def override_column(name: str, values: pa.Array) -> None:
        result[name] = pc.coalesce(values, result.get(name, values))

    if attributes := {name: feed[name] for name in FEED_ATTRIBUTES if name in feed}:
        explicit_attributes = _trim_cells(result["attributes"]) if "attributes" in result else None
        override_column("attributes", _build_attributes(attributes))
        if explicit_attributes is not None:
            override_column("attributes", explicit_attributes)
    if "sale_price" in feed:
        is_on_sale = pa.scalar(value=True)
        if "sale_price_effective_date" in feed:
            periods = feed["sale_price_effective_date"].dictionary_encode()
            flags = [_is_current(text, file, parser) for text in periods.dictionary.to_pylist()]
            is_on_sale = pa.array(flags, pa.bool_()).take(periods.indices).fill_null(is_on_sale)
        is_blank = pc.is_in(pc.utf8_lower(feed["sale_price"]), pa.array(sorted(NULL_VALUES)))
        has_sale_price = pc.and_not(is_on_sale, is_blank)
        override_column("price", pc.if_else(has_sale_price, feed["sale_price"], None))
    if "availability" in feed:
        states = feed["availability"].dictionary_encode()
        flags = [_is_available(text, file) for text in states.dictionary.to_pylist()]
        is_available = pa.array(flags, pa.bool_()).take(states.indices)
        override_column("quantity", pc.if_else(is_available, None, "0"))
        # A restocked product must lose the quantity 0 that an earlier feed stored.
        has_no_quantity = pc.and_(is_available, _trim_cells(result["quantity"]).is_null())
        override_column(CLEAR, pc.if_else(has_no_quantity, "quantity", None))
    return result


def _trim_cells(column: pa.Array) -> pa.Array:
    """Return trimmed text, null where it is empty."""
    texts = pc.utf8_trim_whitespace(column)
    return pc.if_else(pc.equal(texts, ""), None, texts)


def _build_attributes(columns: Mapping[str, pa.Array]) -> pa.Array:
    rows = (
        {name: _split_values(name, text) for name, text in row.items() if text}
        for row in pa.table(columns).to_pylist()
    )
    return pa.array([orjson.dumps(row) if row else None for row in rows], pa.string())


def _split_values(name: str, text: str) -> str | list[str]:
    if name in _LIST_ATTRIBUTES and "/" in text and text.upper() != "N/A":
        return [value.strip() for value in text.split("/") if value.strip()]
    return text


def _is_available(availability: str, file: str) -> bool:
    if (name := normalize_name(availability)) not in _AVAILABLE | _UNAVAILABLE:
        raise DataError(
            f"{file}: availability {quote_value(availability)} is not in_stock, out_of_stock, "
            "preorder or backorder. "
            "Pass --map-value availability:SOURCE=VALUE, or --map availability=."
        )
    return name in _AVAILABLE


def _is_current(period: str, file: str, parser: ValueParser) -> bool:
    try:
        start, end = (parser.parse_time(time.strip()) for time in period.split("/"))
    except ValueError as error:
        message = f"sale_price_effective_date {quote_value(period)} is not START/END in ISO 8601"
        raise DataError(f"{file}: {message}.") from error
    return start <= get_current_time() < end
