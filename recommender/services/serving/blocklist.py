"""Checks individual listings against the block rules, even if they are not in the index."""

from dataclasses import dataclass
from typing import Self

from recommender.core.index.taxonomy import Taxonomy
from recommender.core.postprocessing.merchandising import MerchandisingRules
from recommender.core.structures.hashing import NO_KEY, hash_id


@dataclass(frozen=True)
class Blocklist:
    item_keys: frozenset[int]
    seller_keys: frozenset[int]
    category_keys: frozenset[int]  # including descendants

    @classmethod
    def from_rules(cls, rules: MerchandisingRules, taxonomy: Taxonomy) -> Self:
        category_keys = [hash_id(category_id) for category_id in rules.blocked_categories]
        if category_keys:
            category_keys += taxonomy.key_array[taxonomy.get_subtree_codes(category_keys)].tolist()
        return cls(
            frozenset(map(hash_id, rules.blocked_items)),
            frozenset(map(hash_id, rules.blocked_sellers)) - {NO_KEY},
            frozenset(category_keys) - {NO_KEY},
        )

    def __bool__(self) -> bool:
        return bool(self.item_keys or self.seller_keys or self.category_keys)

    def is_blocked_by_key(self, item_key: int, category_key: int, seller_key: int) -> bool:
        return (
            item_key in self.item_keys
            or category_key in self.category_keys
            or seller_key in self.seller_keys
        )

    def is_blocked_by_id(
        self, item_id: str, category_id: str | None, seller_id: str | None
    ) -> bool:
        return self.is_blocked_by_key(hash_id(item_id), hash_id(category_id), hash_id(seller_id))
