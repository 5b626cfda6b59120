"""The analyzer, through the endpoints that use it, before and after training."""

import csv
import os
import time
from pathlib import Path

import pytest

# Each case is a query, the title that must lead, and a rival.
CASES = [
    ("galaxy tab 8", "Samsung Galaxy Tab 8 with stylus and cover", "Samsung Galaxy Tab 7"),
    ("wool coat size s", "Hobbs wool coat size S navy lined", "Hobbs wool coat size M"),
    ("nikon 35mm f1.4", "Nikon AF-S 35 mm f/1,4 with hood", "Nikon 35mm f/1.8"),
    ("starwars figure", "Kenner Star Wars figure carded", "Kenner figure"),
    ("note book leather", "Smythson leather notebook A5", "Leather book"),
    ("24 inch monitor", 'Dell UltraSharp 24" monitor', 'Dell 27" monitor'),
    ("the who", "The Who Quadrophenia gatefold", "The Kinks"),
    ("vitamin a", "Solgar vitamin A softgels", "Solgar vitamin E"),
    ("kaercher", "Kärcher Hochdruckreiniger", "Bosch Hochdruckreiniger"),
    ("tuoli", "Artek keinutuoli koivua", "Artek jakkara"),
    ("stiefel", "Gummistiefel Aigle", "Gummihandschuhe"),
]


def load_cases():
    """Return CASES, or the rows of the CSV file that SEARCH_CASES names."""
    if not (path := os.environ.get("SEARCH_CASES")):
        return CASES
    with Path(path).open(encoding="utf-8") as file:
        rows = csv.DictReader(file)
        return [(row["query"], row["expected_title"], row["distractor_title"]) for row in rows]


def post_titles(api, titles, **fields):
    api.post_rows("items", *({"item_id": title, "title": title, **fields} for title in titles))


def test_the_expected_title_leads_before_and_after_training(empty_site_api, train):
    api = empty_site_api
    cases = load_cases()
    post_titles(api, {title for _, *titles in cases for title in titles})
    expected = {query: [title] for query, title, _ in cases}
    assert {query: api.get_item_ids("search", query=query)[:1] for query in expected} == expected
    train("tfidf")
    assert {query: api.get_item_ids("search", query=query)[:1] for query in expected} == expected


def test_the_volumes_of_a_series_are_alternatives_to_each_other(empty_site_api):
    titles = [f"Sandman comic volume {number}" for number in range(1, 5)]
    post_titles(empty_site_api, titles, seller_id="ann", price=9)
    assert set(empty_site_api.get_item_ids("alternatives", item_id=titles[0])) == set(titles[1:])
    assert len(empty_site_api.get_item_ids("search", query="sandman")) == len(titles)


@pytest.mark.parametrize(
    ("template", "expected_reason"),
    [
        ("L@@K very nice vase of the {} NR", "In common: vase"),
        ("Sehr schöne Vase mit {} für die", "In common: vase"),
    ],
)
def test_filler_is_never_a_reason(empty_site_api, template, expected_reason):
    titles = [template.format(word) for word in ("rosenthal", "meissen")]
    post_titles(empty_site_api, titles)
    items = empty_site_api.get("alternatives", item_id=titles[0])["items"]
    assert [item["reason"]["text"] for item in items] == [expected_reason]


def test_a_misspelled_search_event_personalizes_the_list(empty_site_api):
    api = empty_site_api
    post_titles(api, ["Selmer saxophone", "Oak table", "Wool rug"])
    api.post_rows(
        "events",
        {"user_id": "ann", "type": "search", "query": "saxaphone", "timestamp": time.time() - 1},
    )
    page = api.get(user_id="ann")
    assert page["items"][0]["item_id"] == "Selmer saxophone"
    assert page["fallback"] != "no_match"
