import pytest

from recommender.core.structures.registry import Registry


@pytest.fixture
def colors():
    registry = Registry("color")
    registry.register("red", 1)
    registry.register("blue", 2)
    return registry


def test_entries_keep_their_registration_order(colors):
    assert list(colors.items()) == [("red", 1), ("blue", 2)]


def test_a_duplicate_name_is_rejected(colors):
    with pytest.raises(ValueError, match="color 'red' is already registered"):
        colors.register("red", 3)
    assert colors["red"] == 1


def test_an_unregistered_name_is_unknown(colors):
    colors.validate_names(["blue", "red"])
    colors.unregister("red")
    assert "red" not in colors
    with pytest.raises(ValueError, match=r"Unknown color green, red\. Choose from blue\."):
        colors.validate_names(["red", "blue", "green"])
