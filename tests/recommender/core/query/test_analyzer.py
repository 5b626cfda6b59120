import pytest
from hypothesis import given
from hypothesis import strategies as st

from recommender.core.data.dataset import Dataset
from recommender.core.model.model import Model
from recommender.core.model.serving_state import ServingState
from recommender.core.query.analyzer import analyze_query
from recommender.core.query.concepts import FormKind
from recommender.core.query.encoding import encode_queries
from recommender.core.text.synonyms import Synonyms
from tests.support.datasets import NOW, build_events, build_listings, make_listing
from tests.support.property_testing import deterministic


def build_index(*titles):
    """Return an untrained index that was built empty, and then received `titles`."""
    state = ServingState.build(Model(), Dataset([], build_listings([]), build_events([])), NOW)
    state.upsert_listings(build_listings([make_listing(title, title) for title in titles]))
    return state.index


def compute_match(index, query, row):
    """Return the smallest, over the weighted concepts, of the best form's weight in `row`."""
    codes = set(index.title_terms.row_terms.get_row(row).tolist())
    return min(
        max((form.weight for form in concept.forms if codes.issuperset(form.codes)), default=0)
        for concept in analyze_query(index, query).concepts
        if concept.weight
    )


EQUIVALENT_SPELLINGS = [
    ("lap top", "laptop"),
    ("Spider-Man", "spiderman"),
    ("spider man", "Spider-Man"),
    ("Pixel 7", "pixel7"),
    ("RX-100", "rx100"),
    ("e-bike", "ebike"),
    ("Jack in the", "jackinthe"),
    ("f/2.8", "F2,8"),
    ("2 TB", "2tb"),
    ('27"', "27 inch"),
    ("3/4 in. pipe", '0.75" pipe'),
    ("1-1/2 in. pipe", "1½ inch pipe"),
    ("9x12", "9 \u00d7 12"),
    ("1,500-Watt", "1500 w"),
    ("2-in-1", "2in1"),
    ("O'Neill", "oneill"),
    ("L\u2019Oréal", "loreal"),
    ("McDonald's", "mcdonalds"),
    ("U.S.S.R.", "ussr"),
    ("J. R. R.", "J.R.R."),
    ("B&O", "b & o"),
    ("D&G", "dg"),
    ("M&S", "m and s"),
    ("S21+", "s21 plus"),
    ("Encyclopædia", "encyclopaedia"),
    ("ﬁlter", "filter"),
    ("Müller", "mueller"),
    ("Türschlösser", "tuerschloesser"),
    ("Århus", "aarhus"),
    ("grey tyres", "gray tires"),
    ("Tom&#39;s &amp; Co", "toms co"),
    ("batteries", "battery"),
    ("lautaset", "lautanen"),
    ("pöytä", "pöydät"),
]


@pytest.mark.parametrize(
    ("query", "title"), [*EQUIVALENT_SPELLINGS, *(pair[::-1] for pair in EQUIVALENT_SPELLINGS)]
)
def test_spellings_match_in_both_directions(query, title):
    assert compute_match(build_index(title), query, 0) >= 0.85


@pytest.mark.parametrize(
    ("query", "title", "other_title"),
    [
        ("pixel 7", "Pixel 7", "Pixel 6"),
        ("vitamin a", "Vitamin A drops", "Vitamin D drops"),
        ("the who", "The Who live", "The Doors live"),
        ("IT king", "Stephen King IT", "Stephen King Carrie"),
        ("c# guide", "C# guide", "C guide"),
        ("2.5 kg", "2,5kg plate", "5 kg plate 2"),
        ("rug 8x10", "Rug 8 ft. x 10 ft.", "8 rugs, 10 colours"),
        ("tuoli", "Vanha keinutuoli", "Vanha keinu"),
        ("kengät", "Nike juoksukengät", "Nike takki"),
        ("kenkä", "Kuoma talvikengät", "Kuoma talvitakki"),
        ("lamput", "Vanha kattolamppu", "Vanha kattotuoli"),
        ("a line skirt", "A-line wool skirt", "Line dancing skirt"),
        ("notepad++", "Notepad++ manual", "Yellow notepad"),
        ("muumi", "Muumilautanen", "Teema lautanen"),
        ("rad", "Puky Laufrad", "Puky Helm"),
        ("tafel", "Eettafel eiken", "Eetstoel eiken"),
        ("uhr", "Junghans Armbanduhr", "Junghans Wecker"),
        ("ring", "Silberring 925", "Spring mattress"),
        ("cykel", "Crescent damcykel dam", "Crescent hjälm"),
        ("fiets", "Gazelle bakfiets nieuw", "Gazelle zadel"),
        ("arbeitsschuhe", "Schuhe für die Arbeit", "Schuhe für Kinder"),
        ("kahvikuppi", "Arabia kuppi", "Arabia kulho"),
        ("chair", "Leather armchair", "Leather arm rest"),
        ("galaxys21", "Galaxy S21", "Galaxy S20"),
        ("galaxy", "Galaxy22 case", "Pixel case"),
    ],
)
def test_a_query_matches_one_title_and_not_the_other(query, title, other_title):
    index = build_index(title, other_title)
    assert compute_match(index, query, 0) > 0 == compute_match(index, query, 1)


@pytest.mark.parametrize(
    ("query", "title"),
    [
        ("ring", "spring string earring offspring flooring steering"),
        ("table", "portable adjustable vegetable"),
        ("pet", "car carpet trumpet"),
        ("carpet", "pet seat for a car"),
        ("art", "cart smart Mozart"),
        ("pot", "poet"),
        ("couch", "coach touch"),
    ],
)
def test_similar_english_words_do_not_match(query, title):
    assert compute_match(build_index(title), query, 0) == 0


@pytest.mark.parametrize(
    ("query", "expected_terms"),
    [
        ("very nice lamp for a desk L@@K no reserve", ["lamp", "desk", "look"]),
        ("Tasche mit der Kette", ["tasche", "kette"]),
        ("vase w/ lid BIN $9.99 free shipping visa/mc", ["vase", "lid"]),
        ("to be", ["to", "be"]),
    ],
)
def test_filler_weighs_nothing_unless_the_query_has_nothing_else(query, expected_terms):
    concepts = analyze_query(build_index("Tasche für Damen"), query).concepts
    assert [concept.term for concept in concepts if concept.weight] == expected_terms


@deterministic
@given(st.text(max_size=30) | st.text("012x/.,-'\"&+# inm", max_size=30))
def test_any_title_matches_itself(title):
    index = build_index("lamp", title or "lot")
    concepts = analyze_query(index, title).concepts
    assert all(concept.forms[0].kind == FormKind.EXACT for concept in concepts)


@pytest.mark.parametrize("fraction", ["3/0", "1-1/00", "\u0663/\u0660"])
def test_a_fraction_may_have_a_zero_denominator(fraction):
    assert compute_match(build_index(fraction), fraction, 0) == 1


def test_a_compound_is_split_on_a_site_in_another_language():
    titles = ("Verlobungsring", "Armbanduhr", "Manufactring", *map(str, range(300)))
    index = build_index(*titles)
    assert index.languages == ("english",)
    assert compute_match(index, "ring", 0) > 0 == compute_match(index, "ring", 2)
    assert compute_match(index, "uhr", 1) > 0


def test_the_configured_language_selects_a_stemmer():
    index = build_index("Antika kitaplar")
    index.title_language = "turkish"
    assert analyze_query(index, "kitap").concepts[0].forms[0].kind == FormKind.INFLECTION


def test_an_ambiguous_word_is_filler_only_in_the_sites_languages():
    assert "die" not in build_index("Die cast van").filler_words
    assert "die" in build_index("Die cast van", "Jacke für Damen").filler_words


@pytest.mark.parametrize(
    ("query", "expected_text"),
    [
        ("Fender gutiar, 1/2", "Fender guitar, 1/2"),
        ("stratocastre", "stratocaster"),
        ("ugitar", "guitar"),
        ("fender guitars", None),
        ("tender", None),
    ],
)
def test_spelling_is_corrected_without_training(query, expected_text):
    index = build_index("Fender Stratocaster guitar")
    assert analyze_query(index, query).corrected_text == expected_text


@pytest.mark.parametrize("word", ["lamp", "banana", "mississippi", "пианино"])
def test_the_trigram_filter_keeps_every_term_one_edit_away(word):
    splits = [(word[:position], word[position:]) for position in range(1, len(word))]
    edited = {start + rest[1:] for start, rest in splits}
    edited |= {start + word[1] + rest for start, rest in splits}
    edited |= {start + rest[1::-1] + rest[2:] for start, rest in splits}
    edited.add(word[-1] + word[1:])
    index = build_index(*edited, "unrelated")
    terms = index.title_terms.terms
    assert set(terms.get_strings(index.term_trigrams.find_similar(terms, word, 1))) == edited


def test_the_other_words_choose_between_corrections():
    index = build_index("Brass lamp", "Brass lamp shade", "Camp stove", "Hydraulic jack")
    queries = ("brass xamp", "xamp stove", "hydrolic jack", "hydrolk stove")
    corrected_texts = [analyze_query(index, query).corrected_text for query in queries]
    assert corrected_texts == ["brass lamp", "camp stove", "hydraulic jack", None]


@pytest.mark.parametrize("other_count", [0, 300])
def test_a_cached_word_finds_a_listing_that_arrives_later(other_count):
    index = build_index("Iittala lasi", *(f"lot {number}" for number in range(other_count)))
    assert analyze_query(index, "maljakko").concepts[0].forms == ()
    index.upsert_listings(build_listings([make_listing("new", "Aaltomaljakko")]))
    assert compute_match(index, "maljakko", 1 + other_count) > 0


def test_synonyms_may_have_several_words_and_one_direction():
    index = build_index("Nokia mobile phones", "Nokia handy", "Mobile home")
    index.synonyms = Synonyms([("handy", "mobile phone")])
    assert [compute_match(index, "handy", row) > 0 for row in range(3)] == [True, True, False]
    assert compute_match(index, "mobile phone", 1) == 0


def test_a_past_search_is_encoded_with_corrections_and_joins():
    index = build_index("Gameboy console", "Board game", "Boy scout badge")
    queries = encode_queries(index, ["consoel", "game boy"])
    terms = [index.title_terms.terms.get_strings(queries.get_row(row)) for row in range(2)]
    assert terms == [["console"], ["game", "boy", "gameboy"]]
