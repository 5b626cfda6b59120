"""Facets, sorting, corrections and suggestions."""

from recommender.core.data.dataset import EventType
from recommender.models import Event


def test_each_facets_count_is_the_total_behind_its_link(demo_site, client):
    demo_site.post_rows(
        "items", *({"item_id": f"drums-{n}", "condition": "Like New"} for n in range(12))
    )
    facets = dict(client.get("/browse?q=toy").context["facets"])

    counts = {name: {x.label: x.match_count for x in links} for name, links in facets.items()}
    assert counts == {
        "category": {"Drums": 30, "Pianos": 30},
        "condition": {"Like New": 12},
        "location": {"Turku": 40, "Oulu": 20},
        "colour": {"blue": 20, "green": 20, "red": 20},
    }
    for link, *_ in facets.values():
        narrowed = client.get(f"/browse{link.href}").context
        assert narrowed["result"].total == link.match_count
        [active_filter] = narrowed["active_filters"]
        assert client.get(f"/browse{active_filter.href}").context["result"].total == 60


def test_attribute_names_do_not_collide_with_fields_or_template_lookups(demo_site, client):
    rows = [
        {
            "item_id": f"atlas-{n}",
            "title": f"Atlas volume {n}",
            "category_id": ("drums", "lamps")[n],
            "format": ("english", "fixed_price")[n],
            "attributes": dict.fromkeys(("Items", "Format", "Category"), value),
        }
        for n, value in enumerate(("one", "two"))
    ]
    demo_site.post_rows("items", *rows)
    facets = client.get("/browse?q=atlas").context["facets"]

    labels = [(heading, [link.label for link in links]) for heading, links in facets]
    assert labels == [("category", ["Drums", "Lamps"]), ("items", ["one", "two"])]


def test_a_facet_is_recorded_with_its_search_and_a_sort_is_not(demo_site, client):
    for suffix in ("", "&attribute=colour:red", "&attribute=colour:red&sort=-price"):
        response = client.get(f"/browse?q=piano{suffix}")

    assert [card.item.price for card in response.context["cards"]] == list(range(37, 9, -3))
    searches = Event.objects.filter(type=EventType.SEARCH).order_by("timestamp")
    assert list(searches.values_list("filters", flat=True)) == [None, {"colour": "red"}]


def test_corrections_and_partial_matches_are_declared(demo_site, client):
    page = client.get("/browse?q=toy+paino").text
    assert "You typed “toy paino”. Did you mean" in page
    assert "<mark>piano</mark>" in page
    assert "Did you mean" not in client.get("/browse?q=toy+piano").text
    page = client.get("/browse?q=brass+lamp+model7").text
    assert "10 results, of which 9 match fewer of the words." in page


def test_nuq_claims_only_a_search_that_it_used(demo_site, client):
    assert "Follows your search" in client.get("/listing?id=pianos-0&q=baby+piano").text
    page = client.get("/listing?id=pianos-0&q=zeppelin").text
    assert "Follows your search" not in page
    assert "Could not use your search" in page
    assert "red (colour)" in client.get("/listing?id=pianos-0&q=red+piano").text
