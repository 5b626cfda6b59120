"""The category tree as the index holds it, with listing counts and similar categories."""

import time
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from recommender.core.data.dataset import Category
from recommender.core.index.taxonomy import CategorySimilarity
from recommender.core.structures.hashing import hash_id
from recommender.core.structures.tree import group_by_parent, iter_ancestors, iter_subtree
from recommender.services.diagnostics.lookups import index_categories_by_key
from recommender.services.live import live


class CategoryNode(NamedTuple):
    category: Category
    listing_count: int  # live listings, including those of its descendants
    has_children: bool
    similar: list[tuple[Category, float]]  # each with the cosine similarity of their sessions


class CategoryBrowser:
    """Shows even an invalid tree in full: an orphan, or one member of a cycle, becomes a root."""

    def __init__(
        self,
        category_by_key: dict[int, Category],
        listing_count_by_key: dict[int, int],
        similarity: CategorySimilarity,
    ) -> None:
        self._categories = category_by_key
        self._listing_counts = listing_count_by_key
        self._similarity = similarity
        self._keys_by_name = sorted(
            category_by_key, key=lambda key: category_by_key[key].name.casefold()
        )
        self._children = group_by_parent(
            self._keys_by_name, lambda key: hash_id(category_by_key[key].parent_id)
        )

    @classmethod
    def load(cls) -> Self:
        """Bring this process's replica up to date, and copy its tree."""
        with live() as replica:
            replica.catch_up()
            index = replica.index
            counts = np.bincount(index.content.category[index.get_live_mask(time.time())])
            category_by_key = index_categories_by_key(index.taxonomy.categories)
            listing_count_by_key = dict(zip(index.taxonomy.keys, counts.tolist(), strict=False))
            similarity = index.taxonomy.similarity
        return cls(category_by_key, listing_count_by_key, similarity)

    def list_descendants(self, category_id: str) -> list[tuple[int, int]]:
        """Return the key and depth of each descendant of `category_id`, in pre-order.

        Its children have depth 0. If `category_id` is empty, return all categories.
        """
        if category_id:
            subtree = self._iter_subtree(hash_id(category_id))
            return [(key, depth - 1) for key, depth in subtree if depth]
        roots = [key for key in self._keys_by_name if self._get_parent_key(key) is None]
        depths: dict[int, int] = {}
        for root in (*roots, *self._keys_by_name):  # what no root reaches is in or below a cycle
            if root not in depths:
                for key, depth in self._iter_subtree(root):
                    depths.setdefault(key, depth)
        return list(depths.items())

    def find_categories(self, text: str) -> list[int]:
        """Return the keys of the categories whose name contains `text`, or whose id equals it."""
        folded_text = text.casefold()
        return [
            key
            for key in self._keys_by_name
            if folded_text in self._categories[key].name.casefold()
            or text == self._categories[key].category_id
        ]

    def get_path(self, category_id: str | None) -> list[Category]:
        """Return the categories from the root down to `category_id`, or none if it is unknown."""
        if (key := hash_id(category_id)) not in self._categories:
            return []
        ancestors = iter_ancestors(key, self._get_parent_key)
        return [self._categories[ancestor] for ancestor in ancestors][::-1]

    def get_node(self, key: int, similar_count: int) -> CategoryNode:
        similar = [
            (self._categories[other_key], cosine)
            for other_key, cosine in self._similarity.get_neighbors(key).items()
            if other_key in self._categories and other_key != key
        ]
        return CategoryNode(
            category=self._categories[key],
            listing_count=sum(
                self._listing_counts.get(descendant, 0) for descendant, _ in self._iter_subtree(key)
            ),
            has_children=key in self._children,
            similar=similar[:similar_count],
        )

    def _get_parent_key(self, key: int) -> int | None:
        parent_key = hash_id(self._categories[key].parent_id)
        return parent_key if parent_key in self._categories else None

    def _iter_subtree(self, key: int) -> Iterator[tuple[int, int]]:
        return iter_subtree(key, self._children, depth_first=True)
