"""Applies category rows to the category tree."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from recommender.core.data.dataset import Category
from recommender.core.structures.tree import iter_ancestors
from recommender.files.merging.rows import Row
from recommender.files.rejection import Rejection, RejectionHandler
from recommender.files.schema import CLEAR


def merge_categories(
    stored: Iterable[Category], rows: Sequence[Row], reject: RejectionHandler
) -> list[Category]:
    """Apply `rows` to the `stored` categories, and return those that are new or changed.

    A parent need not exist yet. A row that would create a cycle goes to `reject`.
    """
    original = {category.category_id: category for category in stored}
    tree = dict(original)
    parent_ids = {category.parent_id for category in original.values()}
    pending = list(rows)
    failed: list[Row] = []
    # A row that would create a cycle may succeed once a later row has moved another branch.
    while pending:
        failed = [row for row in pending if not _try_update_category(tree, parent_ids, row)]
        pending = failed if len(failed) < len(pending) else []
    for row in failed:
        index = row.pop("index")
        file = row.pop("file", "")
        reject(Rejection(index, "parent_id", "would make the category its own ancestor", row, file))
    return [tree[key] for key in sorted(tree) if tree[key] != original.get(key)]


def _try_update_category(tree: dict[str, Category], parent_ids: set[str | None], row: Row) -> bool:
    """Apply `row` to `tree` and return True, unless that would create a cycle."""
    category_id = row["category_id"]
    category = replace(tree.get(category_id) or Category(category_id, None, ""), name=row["name"])
    if "parent_id" in row or "parent_id" in row.get(CLEAR, ""):
        category = replace(category, parent_id=row.get("parent_id"))
    is_moved = category_id not in tree or tree[category_id].parent_id != category.parent_id
    parent_ids.add(category.parent_id)
    if (
        is_moved
        and category_id in parent_ids
        and category_id in iter_ancestors(category.parent_id, partial(_get_parent_id, tree))
    ):
        return False
    tree[category_id] = category
    return True


def _get_parent_id(tree: Mapping[str, Category], category_id: str) -> str | None:
    return tree[category_id].parent_id if category_id in tree else None
