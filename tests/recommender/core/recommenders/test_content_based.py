"""The thesis's six-step content-based recommender."""

from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest

from evaluation.benchmarks.baselines.numpy_reference import (
    DenseReference,
    ReferenceCatalogue,
    SparseReference,
    count_agreement,
)
from recommender.core.context.request_context import RequestContext
from recommender.core.data import names
from recommender.core.data.parameters import Parameters
from recommender.core.index.search_scope import build_category_scope
from recommender.core.recommenders.query_profile import QueryProfile
from recommender.core.structures.arrays import DAY, HOUR
from recommender.core.structures.grouped_sums import deduplicate_codes
from recommender.core.structures.hashing import hash_id
from recommender.core.vectors.sparse import SparseSpace
from tests.support.datasets import (
    NOW,
    build_dataset,
    build_listings,
    build_replayer,
    get_item_ids,
    make_event,
    make_listing,
)

# The thesis's Figure 8, newest first: time, session, category, listing, words.
CASE_USER = [
    ("11-25 15:55", "a", "932", "1", "burberry lompakko"),
    ("10-26 09:25", "b", "797", "2", "tove rillimuki silmalasimuki uusi"),
    ("10-12 12:27", "c", "254", None, ""),
    ("10-12 12:24", "c", "283", None, ""),
    ("10-12 12:23", "c", "797", "3", "arabian muumitytto muki"),
    ("10-10 11:12", "d", None, None, "muumimuki"),
    ("08-05 12:40", "e", "191", None, ""),
    ("07-10 10:03", "f", "797", "4", "toven juhla rilleilla uusi ja tarra kiinni"),
    ("07-10 10:02", "f", None, None, "muumimuki"),
    ("06-04 14:07", "g", "49", None, "pajazzo"),
    ("06-04 14:06", "g", "49", "5", "lasi ja posliini"),
    ("06-04 14:05", "g", "49", "6", "puudelit seinalle"),
    ("06-04 14:03", "g", "49", "7", "arabia kala seinalautanen anja juurikkala"),
    ("06-04 14:00", "g", "49", "8", "koira posliini karner nymphenburg v 1921"),
    ("06-04 13:59", "g", "49", None, "E"),
    ("06-04 13:58", "g", "27", None, ""),
    ("06-04 13:57", "g", None, None, "bianca"),
]


def parse_time(text):
    return datetime.strptime(f"2015-{text}", "%Y-%m-%d %H:%M").replace(tzinfo=UTC).timestamp()


def build_context(replayer, user="ann", now=NOW):
    engine = replayer.engine
    return RequestContext(
        engine.state, engine.parameters, replayer.build_request(hash_id(user), now, 20)
    )


def recommend_with_reasons(replayer, name="tfidf", n=20, now=NOW):
    ranking = replayer.engine.recommend(name, replayer.build_request(hash_id("ann"), now, n))
    return get_item_ids(replayer.engine, ranking), ranking.reasons


def get_category_names(replayer, codes):
    taxonomy = replayer.engine.state.index.taxonomy
    return [taxonomy.get_name(code) for code in deduplicate_codes(codes) if code]


def test_the_case_user_of_the_thesis():
    now = parse_time("11-26 00:00")
    listings = [
        make_listing(
            item, words, category=category, listed_at=0, ends_at=now + (DAY if item == "1" else -1)
        )
        for _, _, category, item, words in CASE_USER
        if item
    ]
    for_sale = [("932", "Burberry aito lompakko"), ("797", "Muumimuki"), ("254", "Belgia 50 cent")]
    listings += [make_listing(title, title, category=c, listed_at=0) for c, title in for_sale]
    events = [
        make_event(
            "ann",
            parse_time(time),
            item,
            session=session,
            category=category,
            query="" if item else words,
        )
        for time, session, category, item, words in CASE_USER
    ]
    tree = [(c, None, c) for c in {row[2] for row in CASE_USER if row[2]}]
    replayer = build_replayer(build_dataset(listings, events, tree), now=now)

    profile = QueryProfile.from_context(build_context(replayer, now=now))
    assert get_category_names(replayer, profile.categories) == [
        "932",
        "797",
        "254",
        "283",
        "191",
        "49",
        "27",
    ]
    assert profile.queries.row_count == 12  # of thirteen, "muumimuki" comes twice
    space = SparseSpace(replayer.engine.state.index)
    assert profile.select_diverse_queries(space, 8).queries.row_count == 8
    ids, reasons = recommend_with_reasons(replayer, now=now)
    assert ids == ["1", "Muumimuki", "Burberry aito lompakko", "Belgia 50 cent"]
    assert [reason.format_text("burberry lompakko") for reason in reasons] == [
        "You viewed this",
        "Like your search for “muumimuki”",
        "Like the “burberry lompakko” you viewed",
        "Picked at random from 254, which you browsed",
    ]


@pytest.mark.parametrize(("n_searches", "expected_count"), [(1, 6), (6, 6), (7, 8), (50, 10)])
def test_whole_sessions_are_read_until_there_are_three_and_enough_queries(
    n_searches, expected_count
):
    events = [make_event("ann", NOW - n // 2 * DAY - 60 - n, query=f"word{n}") for n in range(10)]
    replayer = build_replayer(build_dataset([], events), n_searches=n_searches)
    assert QueryProfile.from_context(build_context(replayer)).queries.row_count == expected_count


def test_the_queries_least_like_the_others_are_kept():
    queries = ["red vase", "red lamp", "red vase lamp", "piano", "guitar"]
    events = [make_event("ann", NOW - 60 - n, query=query) for n, query in enumerate(queries)]
    replayer = build_replayer(build_dataset([], events))
    context = build_context(replayer)
    kept = (
        QueryProfile.from_context(context)
        .select_diverse_queries(SparseSpace(context.index), 2)
        .query_events
    )
    assert [context.get_query(event) for event in kept] == ["piano", "guitar"]


def test_similar_categories_are_interleaved_before_tree_neighbors():
    tree = [("top", None, "top"), ("other", None, "other"), ("far", "other", "far")]
    tree += [(name, "top", name) for name in ("a", "sibling")]
    tree += [(name, "other", name) for name in ("b", "a1", "a2", "b1", "b2")]
    sessions = [("a", "a1")] * 3 + [("a", "a2")] + [("b", "b1")] * 3 + [("b", "b2")]
    events = [
        make_event(f"user{n}", NOW - DAY, category=category)
        for n, pair in enumerate(sessions)
        for category in pair
    ]
    replayer = build_replayer(build_dataset([], events, tree))
    taxonomy = replayer.engine.state.index.taxonomy
    a, b = taxonomy.get_codes(np.array([hash_id("a"), hash_id("b")]))
    assert get_category_names(replayer, taxonomy.rank_categories(np.array([a, b])))[:6] == [
        "a",
        "b",
        "a1",
        "b1",
        "a2",
        "b2",
    ]
    assert get_category_names(replayer, taxonomy.rank_categories(np.array([a])))[:5] == [
        "a",
        "a1",
        "a2",
        "top",
        "sibling",
    ]
    assert taxonomy.similarity.get_neighbors(hash_id("a"))[hash_id("a1")] == pytest.approx(
        3 / np.sqrt(4 * 3)
    )


def test_the_search_covers_top_categories_their_parents_and_uncategorized_listings():
    tree = [("home", None, "Home"), ("lamps", "home", "Lamps"), ("cars", None, "Cars")]
    listings = [make_listing(str(c), "lamp", category=c) for c in ("lamps", "home", None, "cars")]
    dataset = build_dataset(
        listings, [make_event("ann", NOW - 60, query="lamp", category="lamps")], tree
    )
    ids, reasons = recommend_with_reasons(build_replayer(dataset, n_cand_items=3))
    matched = {item for item, reason in zip(ids, reasons, strict=True) if reason.kind == "similar"}
    assert matched == {"lamps", "home", "None"}


def test_five_revisits_lead_and_matches_interleave_by_rank():
    listings = [make_listing(f"seen{n}", f"thing{n}") for n in range(7)]
    listings += [make_listing(t, t) for t in ("lamp", "lamp brass", "vase", "vase clay")]
    events = [make_event("ann", NOW - 9 * HOUR - n, f"seen{n}") for n in range(7)]
    events += [make_event("ann", NOW - 60, query="lamp"), make_event("ann", NOW - 90, query="vase")]
    ids, _ = recommend_with_reasons(build_replayer(build_dataset(listings, events), n_searches=9))
    revisits = [f"seen{n}" for n in range(5)]
    assert ids == [*revisits, "lamp", "vase", "seen5", "seen6", "lamp brass", "vase clay"]


@pytest.mark.parametrize(("n_searches", "depth"), [(8, 14), (1, 100), (2, 100), (1000, 1)])
def test_matches_kept_for_each_query(n_searches, depth):
    assert Parameters(n_searches=n_searches).matches_per_query == depth


def test_a_short_list_is_filled_with_further_matches_and_then_random_listings():
    listings = [
        make_listing(f"i{n}", f"lamp no{n}" if n < 17 else f"vase no{n}") for n in range(30)
    ]
    _, reasons = recommend_with_reasons(
        build_replayer(build_dataset(listings, [make_event("ann", NOW - 60, query="lamp")]))
    )
    assert [r.kind for r in reasons] == ["similar"] * 14 + ["further_match"] * 3 + ["random"] * 3


@pytest.mark.parametrize("name", ["tfidf", *names.DENSE, "hybrid"])
@pytest.mark.parametrize("word", ["zzyzx", "Häkkinen", "САМОВАР", "腕時計", "🎹"])
def test_an_out_of_vocabulary_term_matches_a_new_listing(market, name, word):
    replayer = market.build_replayer()
    now = market.start + 1
    state = replayer.engine.state
    state.upsert_listings(
        build_listings([make_listing("new", f"Vintage {word}", listed_at=market.start)])
    )
    request = replayer.build_request(hash_id("ann"), now, 5)
    history = build_dataset([], [make_event("ann", market.start, query=word.lower())]).events
    ranking = replayer.engine.recommend(name, replace(request, history=history))
    assert "new" in get_item_ids(replayer.engine, ranking)


@pytest.mark.parametrize("name", ["tfidf", *names.DENSE])
def test_the_kernels_agree_with_the_numpy_reference(market, name):
    replayer = market.build_replayer()
    agreed = 0
    total = 0
    for case in replayer.iter_cases(market.get_replay_requests(step=15), 20):
        context = RequestContext(replayer.engine.state, market.parameters, case.request)
        index = context.index
        catalog = ReferenceCatalogue.from_index(context.index, context.allowed)
        space = SparseSpace(index) if name == "tfidf" else context.state.get_dense_space(name)
        reference = (
            SparseReference(index, catalog) if name == "tfidf" else DenseReference(space, catalog)
        )
        profile = QueryProfile.from_context(context).select_diverse_queries(space, 8)
        ranked = index.taxonomy.rank_categories(profile.categories)
        scope = build_category_scope(index, ranked, context.allowed, 400)
        if name == "tfidf":
            matches = space.search_texts(profile.queries, scope, 14)
        else:  # the reference lacks the fallback of `search_texts` for wholly unknown queries
            matches = space.search_vectors(space.embed_texts(profile.queries), scope, 14)
        agreed_count, total_count = count_agreement(
            matches, reference.find_nearest(profile.queries, ranked, 400, 14)
        )
        agreed += agreed_count
        total += total_count
    assert total > 500
    assert agreed >= (1 if name == "tfidf" else 0.99) * total


@pytest.mark.parametrize("name", ["tfidf", *names.DENSE, "covisit", "taste"])
def test_trained_recommenders_beat_random_selection_on_new_listings(market, name):
    replayer = market.build_replayer()
    recalls = []
    for case in replayer.iter_cases(market.get_replay_requests(), 20):
        if len(case.new_relevant_rows):
            rows = replayer.engine.recommend(name, case.request).rows
            recalls.append(np.isin(case.new_relevant_rows, rows).mean())
    random_recall = 20 / replayer.engine.state.index.get_live_mask(case.request.now).sum()
    assert np.mean(recalls) > 2 * random_recall
