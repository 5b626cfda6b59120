"""Titles in any script are matched by their terms, whether imported or posted."""

import time

import pytest
from django.core.management import call_command

from recommender.services import live
from tests.support.api import ApiClient
from tests.support.marketplace_files import write_csv

# A viewed title, a similar imported title, a similar title posted later, and a search query.
TITLES = {
    "fi": ("Hyväkuntoinen pöytä", "Pyöreä PÖYTÄ", "Myydään pöytä", "poyta"),
    "de": ("Fußball Größe 5", "FUSSBALL aus Leder", "Alter Fußball", "fußball"),
    "ru": ("Ёлка искусственная", "Большая ёлка", "Новая елка", "ЁЛКА"),
    "ja": ("中古の腕時計です", "セイコー腕時計", "腕時計ベルト付き", "腕時計"),
    "emoji": ("🎹🎶", "🎹 ✨", "🔥🎹", "🎹"),
}


@pytest.fixture(scope="module")
def multilingual_api(shared_database, tmp_path_factory):
    directory = tmp_path_factory.mktemp("languages")
    now = time.time()
    titles = {f"{language}-{n}": row[n] for language, row in TITLES.items() for n in (0, 1)}
    titles |= {f"other-{n}": f"brass lamp model{n}" for n in range(40)}
    listing = {"category_id": "all", "listed_at": int(now - 7200)}
    write_csv(
        directory / "items.csv",
        [listing | {"item_id": item_id, "title": title} for item_id, title in titles.items()],
    )
    views = [
        {"user_id": user_id, "item_id": f"{user_id}-0", "timestamp": int(now - 60)}
        for user_id in TITLES
    ]
    write_csv(directory / "events.csv", views)
    live.reset_runtime()
    call_command("import_data", directory)
    call_command("train", "--recommenders=tfidf", verbosity=0)
    api = ApiClient()
    api.post_rows(
        "items",
        *(
            listing | {"item_id": f"{language}-2", "title": row[2]}
            for language, row in TITLES.items()
        ),
    )
    yield api
    live.reset_runtime()


@pytest.mark.parametrize("language", TITLES)
def test_listings_are_found_by_their_words_and_keep_their_spelling(multilingual_api, language):
    *titles, query = TITLES[language]
    expected_titles = {f"{language}-{n}": title for n, title in enumerate(titles)}
    for route, parameters in [
        ("recommendations", {"user_id": language, "recommender": "tfidf", "n": 3}),
        ("recommendations", {"user_id": language, "recommender": "hybrid", "n": 4}),  # for variety
        ("search", {"query": query, "n": 3}),
    ]:
        items = multilingual_api.get(route, **parameters)["items"]
        titles_by_id = {item["item_id"]: item["title"] for item in items}
        assert titles_by_id.items() >= expected_titles.items(), parameters
    similar = multilingual_api.get_item_ids(
        "alternatives", item_id=f"{language}-0", query=query, n=2
    )
    assert set(similar) == expected_titles.keys() - {f"{language}-0"}
