"""Spells facet values as the site sent them: the index holds them without case or accents."""

from collections.abc import Collection

from recommender.core.index.facets import format_attribute_facet
from recommender.core.search.request import FacetCount
from recommender.core.structures.hashing import NO_KEY
from recommender.files.encoding.event_records import StringInterner
from recommender.services.db.statements import PreparedStatement

_FACETS_QUERY = PreparedStatement("""
SELECT attributes::text, condition, location FROM recommender_listing
WHERE key = ANY(%b::bigint[]) ORDER BY key""")


def restore_facet_spellings(facets: dict[str, list[FacetCount]]) -> dict[str, dict[str, int]]:
    """Spell each normalized value as its example listing does."""
    keys = {count.example_key for counts in facets.values() for count in counts} - {NO_KEY}
    spellings = _load_facet_spellings(keys) if keys else {}
    return {
        name: {
            spellings.get(format_attribute_facet(name, value), value): listing_count
            for value, listing_count, _ in counts
        }
        for name, counts in facets.items()
    }


def _load_facet_spellings(keys: Collection[int]) -> dict[str, str]:
    """Return the values of the listings with `keys` as they were sent, by normalized facet."""
    spellings: dict[str, str] = {}
    records = _FACETS_QUERY.fetch_rows([list(keys)])
    attributes = StringInterner().intern_pairs([record[0] for record in records])
    for pairs, (_, condition, location) in zip(attributes, records, strict=True):
        for name, value in (*pairs, ("condition", condition), ("location", location)):
            if value:
                spellings.setdefault(format_attribute_facet(name, value), value)
    return spellings
