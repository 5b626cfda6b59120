"""The category tree, for menus and breadcrumbs."""

from collections.abc import Iterable
from typing import NamedTuple

from auction_recs.storefront.pictures import find_drawing
from recommender.core.structures.hashing import hash_id
from recommender.core.structures.tree import group_by_parent, iter_ancestors
from recommender.models import Category

_MAX_MENU_ITEMS = 60


class MenuCategory(NamedTuple):
    category_id: str
    parent_id: str | None
    name: str

    @property
    def drawing(self) -> str:
        return find_drawing(self.name) or "package"


class CategoryMenu:
    """A category whose parent is not in `categories` is a root."""

    def __init__(self, categories: Iterable[MenuCategory]) -> None:
        self._by_id = {category.category_id: category for category in categories}
        self._children = group_by_parent(self._by_id, self._get_parent_id)

    def list_children(self, category_id: str | None = None) -> list[MenuCategory]:
        """Return the first children of `category_id` by name, or the roots for None."""
        children = [self._by_id[child_id] for child_id in self._children.get(category_id, ())]
        return sorted(children, key=lambda child: child.name)[:_MAX_MENU_ITEMS]

    def get_path(self, category_id: str | None) -> list[MenuCategory]:
        """Return the categories from the root to `category_id`, or [] if it is unknown."""
        if category_id not in self._by_id:
            return []
        ancestor_ids = iter_ancestors(category_id, self._get_parent_id)
        return [self._by_id[ancestor_id] for ancestor_id in ancestor_ids][::-1]

    def _get_parent_id(self, category_id: str) -> str | None:
        parent_id = self._by_id[category_id].parent_id
        return parent_id if parent_id in self._by_id else None


def load_category_menu(blocked_keys: frozenset[int]) -> CategoryMenu:
    """Omit the categories whose hashed ids are in `blocked_keys`."""
    rows = map(MenuCategory._make, Category.objects.values_list(*MenuCategory._fields))
    return CategoryMenu(row for row in rows if hash_id(row.category_id) not in blocked_keys)
