from recommender.core.structures.tree import group_by_parent, iter_ancestors, iter_subtree

PARENTS = {"root": None, "b": "root", "a": "root", "b1": "b", "a1": "a", "orphan": "unknown"}
CHILDREN = group_by_parent(PARENTS, PARENTS.get)
CYCLE = {"x": "y", "y": "x", "leaf": "x"}


def test_ancestors_end_at_a_root_or_an_unknown_parent():
    assert list(iter_ancestors("a1", PARENTS.get)) == ["a1", "a", "root"]
    assert list(iter_ancestors("orphan", PARENTS.get)) == ["orphan", "unknown"]
    assert list(iter_ancestors(None, PARENTS.get)) == []


def test_subtree_is_breadth_first_and_keeps_sibling_order():
    expected = [("root", 0), ("b", 1), ("a", 1), ("b1", 2), ("a1", 2)]
    assert list(iter_subtree("root", CHILDREN)) == expected


def test_depth_first_subtree_is_in_preorder():
    expected = [("root", 0), ("b", 1), ("b1", 2), ("a", 1), ("a1", 2)]
    assert list(iter_subtree("root", CHILDREN, depth_first=True)) == expected


def test_traversals_visit_each_node_of_a_cycle_once():
    assert list(iter_ancestors("leaf", CYCLE.get)) == ["leaf", "x", "y"]
    children = group_by_parent(CYCLE, CYCLE.get)
    assert list(iter_subtree("y", children)) == [("y", 0), ("x", 1), ("leaf", 2)]
