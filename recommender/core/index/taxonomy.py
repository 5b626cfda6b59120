"""The category tree, and the nearest neighbors of each category."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from recommender.core.data.dataset import Category
from recommender.core.structures.arrays import Floats, Ints, Keys
from recommender.core.structures.compiled import kernel
from recommender.core.structures.grouped_sums import deduplicate_int64_codes
from recommender.core.structures.hashing import NO_KEY, hash_id, hash_ids
from recommender.core.structures.key_map import MISSING, KeyMap
from recommender.core.structures.tree import group_by_parent, iter_ancestors, iter_subtree
from recommender.core.text.tokenizer import tokenize_text

UNCATEGORIZED = 0  # the category code of NO_KEY
NEIGHBOR_COUNT = 100
_MAX_RELATED_COUNT = 12


@dataclass(frozen=True)
class CategorySimilarity:
    """For each category, those that most often occur in the same session, nearest first."""

    keys: Keys = field(default_factory=lambda: np.zeros(0, np.int64))  # sorted
    # Both have shape (len(keys), NEIGHBOR_COUNT). A short row is padded with NO_KEY.
    neighbor_keys: Keys = field(default_factory=lambda: np.zeros((0, NEIGHBOR_COUNT), np.int64))
    cosines: Floats = field(default_factory=lambda: np.zeros((0, NEIGHBOR_COUNT), np.float32))

    def get_neighbors(self, key: int) -> dict[int, float]:
        """Return the cosine of each neighbor of the category `key`, by key and nearest first."""
        row = int(np.searchsorted(self.keys, key))
        if row == len(self.keys) or self.keys[row] != key:
            return {}
        is_used = self.neighbor_keys[row] != NO_KEY
        neighbor_keys = self.neighbor_keys[row, is_used].tolist()
        return dict(zip(neighbor_keys, self.cosines[row, is_used].tolist(), strict=True))


@dataclass
class Taxonomy:
    """Assigns a code to every category that the tree or a listing refers to."""

    similarity: CategorySimilarity
    categories: list[Category] = field(default_factory=list)
    keys: list[int] = field(default_factory=lambda: [NO_KEY])  # by code

    def __post_init__(self) -> None:
        self._product_type_keys: Keys | None
        self._codes = {key: code for code, key in enumerate(self.keys)}
        self.replace_tree(self.categories)

    def replace_tree(self, categories: Sequence[Category]) -> None:
        """Make `categories` the tree. Existing codes stay valid."""
        self.categories = list(categories)
        self._path_names_by_code: dict[int, tuple[str, ...]] = {}  # filled lazily
        self._codes_by_term: dict[str, list[int]] | None = None  # built on first use
        self._category_by_key = {hash_id(category.category_id): category for category in categories}
        self._parent_by_key = {
            key: hash_id(category.parent_id) for key, category in self._category_by_key.items()
        }
        self._children = group_by_parent(
            sorted(self._parent_by_key), self._parent_by_key.__getitem__
        )
        self._reset_caches()
        self.get_or_add_codes(np.array(sorted({*self._parent_by_key, *self._children}), np.int64))

    def get_or_add_codes(self, keys: Keys) -> Ints:
        """Return the code of each of the category `keys`, adding those that are new."""
        new_keys = sorted(set(keys.tolist()) - self._codes.keys())
        for key in new_keys:
            self._codes[key] = len(self.keys)
            self.keys.append(key)
        if new_keys:
            self._reset_caches()
        return self.get_codes(keys)

    def get_codes(self, keys: Keys) -> Ints:
        """Return the code of each of the category `keys`, or MISSING."""
        return np.where(keys == NO_KEY, UNCATEGORIZED, self.code_by_key.get(keys))

    def get_code(self, key: int) -> int:
        """Return `get_codes` for one `key`."""
        return self._codes.get(key, MISSING)

    @property
    def product_type_keys(self) -> Keys:
        """By code: a key that is equal for siblings whose names end in the same word.

        "Film Cameras" and "DSLR Cameras" are thus one type of product, and "Camera Bags" another.
        """
        if self._product_type_keys is None:
            self._product_type_keys = hash_ids(map(self._format_product_type, self.keys))
        return self._product_type_keys

    def _format_product_type(self, key: int) -> str:
        category = self._category_by_key.get(key)
        words = category.name.casefold().split() if category else []
        return f"{self._parent_by_key[key]} {words[-1]}" if words else str(key)

    def list_related_codes(self, code: int) -> list[int]:
        """Return the siblings of `code`, nearest first, or its neighbors if it has no parent."""
        if code not in self._related_codes:
            key = self.keys[code]
            keys = list(self.similarity.get_neighbors(key))
            if parent_key := self._parent_by_key.get(key):
                siblings = self._children[parent_key]
                near_siblings = [
                    other for other in keys if self._parent_by_key.get(other) == parent_key
                ]
                keys = list(dict.fromkeys([*near_siblings, *siblings]))
            codes = [self.get_code(other) for other in keys if other != key]
            self._related_codes[code] = codes[:_MAX_RELATED_COUNT]
        return self._related_codes[code]

    def get_name(self, code: int) -> str:
        """Return the name of the category `code`, or "" if it is not in the tree."""
        category = self._category_by_key.get(self.keys[code])
        return category.name if category else ""

    def get_path_names(self, code: int) -> tuple[str, ...]:
        """Return the names of the category `code` and of its ancestors, up to the root."""
        if code not in self._path_names_by_code:
            keys = iter_ancestors(self.keys[code], self._parent_by_key.get)
            categories = filter(None, map(self._category_by_key.get, keys))
            self._path_names_by_code[code] = tuple(category.name for category in categories)
        return self._path_names_by_code[code]

    def get_id(self, code: int) -> str:
        """Return the id of the category `code`, or "" if it is not in the tree."""
        category = self._category_by_key.get(self.keys[code])
        return category.category_id if category else ""

    def find_codes_by_terms(self, terms: Iterable[str]) -> list[int]:
        """Return the categories whose name, or an ancestor's name, has one of `terms`."""
        if self._codes_by_term is None:
            self._codes_by_term = self._index_names()
        return list({code for term in terms for code in self._codes_by_term.get(term, ())})

    def _index_names(self) -> dict[str, list[int]]:
        terms_by_key = {
            key: tokenize_text(category.name) for key, category in self._category_by_key.items()
        }
        codes_by_term: dict[str, list[int]] = {}
        for key in terms_by_key:
            path = iter_ancestors(key, self._parent_by_key.get)
            for term in {term for node in path for term in terms_by_key.get(node, ())}:
                codes_by_term.setdefault(term, []).append(self._codes[key])
        return codes_by_term

    def get_subtree_codes(self, keys: Sequence[int]) -> Ints:
        """Return the codes of the known categories among `keys` and their descendants."""
        subtree_keys = [key for root in keys for key, _ in iter_subtree(root, self._children)]
        codes = self.get_codes(np.array(subtree_keys, np.int64))
        known_codes: Ints = codes[codes != MISSING]
        return known_codes

    def rank_categories(self, user_categories: Ints) -> Ints:
        """Return every category code, with repeats, ranked for a user (step 2 of the thesis).

        `user_categories` come first. UNCATEGORIZED is next, so that it is always reached. Then come
        their neighbors in round-robin order, and finally all categories.
        """
        for code in set(user_categories.tolist()) - self._cached_codes:
            self._neighbors[code] = self._compute_neighbors(code)
            self._cached_codes.add(code)
        return _interleave_neighbors(
            user_categories.astype(np.int64, copy=False), self._neighbors, self._codes_in_key_order
        )

    def _reset_caches(self) -> None:
        self._neighbors = np.zeros((len(self.keys), NEIGHBOR_COUNT), np.int32)  # filled lazily
        self._cached_codes = {MISSING}
        self._related_codes: dict[int, list[int]] = {}  # filled lazily
        self._product_type_keys = None  # built on first use
        self.key_array = np.array(self.keys, np.int64)
        self._codes_in_key_order = np.argsort(self.key_array)
        self.code_by_key = KeyMap.from_arrays(self.key_array, np.arange(len(self.keys)))

    def _compute_neighbors(self, code: int) -> list[int]:
        """Return NEIGHBOR_COUNT codes: by similarity, then by the tree, then `code` as padding."""
        key = self.keys[code]
        similar_codes = self.get_codes(np.fromiter(self.similarity.get_neighbors(key), np.int64))
        neighbors = dict.fromkeys(similar_codes[similar_codes != MISSING].tolist())
        for neighbor_key in self._iter_tree_neighbors(key):
            if len(neighbors) == NEIGHBOR_COUNT:
                break
            if neighbor_key != key:
                neighbors[self._codes[neighbor_key]] = None
        return [*neighbors, *[code] * (NEIGHBOR_COUNT - len(neighbors))]

    def _iter_tree_neighbors(self, key: int) -> Iterator[int]:
        """Yield the subtree of `key`, and then that of each of its ancestors, with repeats."""
        for ancestor in iter_ancestors(key, self._parent_by_key.get):
            if ancestor == NO_KEY:  # the parent of every root
                return
            for descendant, _ in iter_subtree(ancestor, self._children):
                yield descendant


@kernel
def _interleave_neighbors(user_categories: Ints, neighbors: Ints, all_codes: Ints) -> Ints:
    """The kernel of `Taxonomy.rank_categories`."""
    seeds = deduplicate_int64_codes(user_categories)
    neighbors_start = len(seeds) + 1  # the element before it stays UNCATEGORIZED
    neighbors_stop = neighbors_start + len(seeds) * NEIGHBOR_COUNT
    ranked = np.full(neighbors_stop + len(all_codes), UNCATEGORIZED, np.int64)
    for index, code in enumerate(seeds):
        ranked[index] = code
        for rank in range(NEIGHBOR_COUNT):
            ranked[neighbors_start + rank * len(seeds) + index] = neighbors[code, rank]
    for index, code in enumerate(all_codes):
        ranked[neighbors_stop + index] = code
    return ranked
