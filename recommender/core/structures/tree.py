"""Traversal of a tree given by parent links. Every traversal terminates, even on a cycle."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence


def iter_ancestors[Node](
    node: Node | None, get_parent: Callable[[Node], Node | None]
) -> Iterator[Node]:
    """Yield `node` and then its ancestors, until `get_parent` returns None or a visited node.

    >>> list(iter_ancestors("lamps", {"lamps": "home"}.get))
    ['lamps', 'home']
    """
    visited: set[Node] = set()
    while node is not None and node not in visited:
        visited.add(node)
        yield node
        node = get_parent(node)


def group_by_parent[Node, Parent](
    nodes: Iterable[Node], get_parent: Callable[[Node], Parent]
) -> dict[Parent, list[Node]]:
    """Return the children of each parent, in the order of `nodes`. Leaves have no entry."""
    children: dict[Parent, list[Node]] = {}
    for node in nodes:
        children.setdefault(get_parent(node), []).append(node)
    return children


def iter_subtree[Node](
    root: Node, children: Mapping[Node, Sequence[Node]], *, depth_first: bool = False
) -> Iterator[tuple[Node, int]]:
    """Yield `(node, depth)` for `root`, at depth 0, and for each of its descendants.

    The order is breadth-first, or pre-order if `depth_first`. Siblings keep their order in
    `children`.

    >>> list(iter_subtree("a", {"a": ["b", "c"], "b": ["d"]}, depth_first=True))
    [('a', 0), ('b', 1), ('d', 2), ('c', 1)]
    """
    pending = deque([(root, 0)])
    while pending:
        node, depth = pending.popleft()
        yield node, depth
        if node in children:
            # Each node has one parent, so only the root can be reached twice.
            entries = [(child, depth + 1) for child in children[node] if child != root]
            if depth_first:
                pending.extendleft(reversed(entries))
            else:
                pending.extend(entries)
