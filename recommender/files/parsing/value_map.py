"""The `--map-value` option, which replaces a source's values with the product's."""

from collections.abc import Iterable

from recommender.files.errors import DataError, quote_value
from recommender.files.parsing.synonyms import parse_choice
from recommender.files.schema import DATA_FIELDS, FEED_FIELDS, TEXT

_FIELDS = DATA_FIELDS | dict.fromkeys(FEED_FIELDS, TEXT)


def parse_value_map(entries: Iterable[str]) -> dict[str, dict[str, str]]:
    """Parse `FIELD:SOURCE=VALUE` entries, or raise DataError. An empty VALUE means no value.

    >>> parse_value_map(["type:Saved=watch", "type:3=bid", "seller_id:0="])
    {'type': {'Saved': 'watch', '3': 'bid'}, 'seller_id': {'0': ''}}
    """
    value_map: dict[str, dict[str, str]] = {}
    for entry in entries:
        field, _, assignment = map(str.strip, entry.partition(":"))
        source, _, value = map(str.strip, assignment.rpartition("="))
        prefix = f"--map-value {quote_value(entry)}"
        if not source:
            raise DataError(f"{prefix}: expected FIELD:SOURCE=VALUE, such as type:saved=watch.")
        if field not in _FIELDS:
            raise DataError(f"{prefix}: no table has a field {quote_value(field)}.")
        if value and _FIELDS[field].choices:
            try:
                value = parse_choice(_FIELDS[field].choices, value)
            except ValueError as error:
                raise DataError(f"{prefix}: {error}.") from error
        if value_map.setdefault(field, {}).setdefault(source, value) != value:
            raise DataError(f"{prefix}: {quote_value(source)} is already mapped to another value.")
    return value_map
