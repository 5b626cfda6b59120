import numpy as np
import pytest
from model2vec import StaticModel
from tokenizers import Tokenizer, models

from recommender.core.model.artifacts import load_artifact, save_artifact
from recommender.core.model.model import Model
from recommender.core.model.serving_state import ServingState
from recommender.core.training.pretrained_encoder import convert_static_model
from recommender.core.vectors.sign_sketch import compute_sign_sketches, find_close_sketches
from recommender.core.vectors.text_encoder import TextEncoder
from tests.support.datasets import NOW, build_dataset, build_listings, make_listing
from tests.support.text_model import build_text_encoder

LISTINGS = [
    make_listing("sofa", "Grey three seater sofa", category="seats"),
    make_listing("lamp", "Grey touch lamp"),
    make_listing("unreadable", "Zzz"),
]


def build_untrained_state(listings):
    dataset = build_dataset(listings, categories=[("seats", None, "Couch")])
    return ServingState.build(Model(text_encoder=build_text_encoder()), dataset, NOW)


def get_rows(state):
    return np.array([state.index.get_row(listing["item_id"]) for listing in LISTINGS])


def find_nearest_words(state, text):
    codes = state.semantic.find_nearest_terms(text, count=5, min_cosine=0.5).codes
    return state.index.title_terms.terms.get_strings(codes)


@pytest.mark.parametrize("indexed_count", [0, 3])
def test_built_and_followed_indexes_give_the_same_cosines(indexed_count, tmp_path):
    save_artifact(build_untrained_state(LISTINGS[:indexed_count]), tmp_path)
    state = load_artifact(ServingState, tmp_path)
    state.upsert_listings(build_listings(LISTINGS))
    semantic = state.semantic
    couch = semantic.embed_text("Couch!")
    assert semantic.compute_similarity(couch, get_rows(state)) == pytest.approx(
        [0.8 / 2**0.5, 0, 0], abs=0.01
    )
    assert semantic.compute_category_similarity(couch, get_rows(state)) == pytest.approx(
        [1, 0, 0], abs=0.01
    )
    assert find_nearest_words(state, "couch") == ["sofa"]
    assert find_nearest_words(state, "zzz") == []


def test_a_word_that_arrives_after_a_lookup_is_a_neighbor():
    state = build_untrained_state(LISTINGS[1:])
    assert find_nearest_words(state, "couch") == []
    state.upsert_listings(build_listings(LISTINGS))
    assert find_nearest_words(state, "couch") == ["sofa"]


@pytest.mark.parametrize("dimensions", [100, 256])
def test_sign_sketches_keep_close_vectors_and_skip_unrelated_ones(dimensions):
    vectors = np.random.default_rng(0).normal(size=(2001, dimensions))
    query, unrelated, noise = vectors[0], vectors[1:1001], vectors[1001:]
    close = 0.7 * query + (1 - 0.7**2) ** 0.5 * noise
    assert len(find_close_sketches(compute_sign_sketches(close), query, 0.65)) >= 995
    assert len(find_close_sketches(compute_sign_sketches(unrelated), query, 0.65)) <= 150


def test_term_of_ended_listings_only_is_not_a_neighbor():
    ended = make_listing("ended", "Lantern", ends_at=NOW - 60)
    assert find_nearest_words(build_untrained_state([*LISTINGS, ended]), "lantern") == ["lamp"]


@pytest.mark.parametrize(
    ("scores", "expected_tokens"),
    [([0, 0, 0, 0], [" muum", "imuki"]), ([-9, -9, -1, -1], [" muu", "mimuki"])],
    ids=["longest first", "most probable"],
)
def test_word_is_segmented_by_the_models_rule(scores, expected_tokens):
    tokens = [" muum", "imuki", " muu", "mimuki"]
    encoder = TextEncoder.from_tokens("tiny", tokens, np.array(scores), np.eye(4))
    segments = encoder.segment_words(["", "muux", "muu" + "imuki" * 20, "muumimuki"])
    assert segments.row_lengths.tolist() == [0, 0, 0, 2]
    assert [tokens[token_id] for token_id in segments.codes] == expected_tokens
    assert encoder.is_known_word("muu")
    assert not encoder.is_known_word("muumimuki")


def test_cased_and_accented_tokens_match_normalized_words(tmp_path):
    vocabulary = [("<unk>", 0.0), ("▁Pöytä", -1.0), ("▁pöytä", -2.0), ("lamppu", -2.0)]
    tokenizer = Tokenizer(models.Unigram(vocabulary, unk_id=0))
    weights = np.array([1, 1, 3, 4], np.float32)
    StaticModel(np.eye(4, dtype=np.float32), tokenizer, weights=weights).save_pretrained(tmp_path)
    vector = convert_static_model(str(tmp_path)).embed_words(["poytalamppu"])
    assert vector[:4] == pytest.approx([0, 0, 0.6, 0.8])
