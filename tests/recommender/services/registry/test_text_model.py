"""The text model is fetched once, reaches every index, and is never required."""

import socket

import numpy as np
import pytest
from model2vec import StaticModel

from recommender.services import live
from recommender.services.registry import compaction
from recommender.services.registry.text_model import fetch_text_encoder, load_text_encoder
from recommender.services.registry.text_model_cache import (
    ENGLISH_MODEL,
    MULTILINGUAL_MODEL,
    get_cache_directory,
    get_text_model_name,
)
from tests.support.text_model import save_static_model


@pytest.fixture
def empty_cache(settings, tmp_path):
    settings.CACHE_DIR = tmp_path / "cache"


def get_served_text_model():
    live.reset_runtime()
    live.get_runtime().synchronizer.get_replica()
    return live.get_status().text_model


@pytest.mark.parametrize(
    ("language", "expected_name"), [("english", ENGLISH_MODEL), ("finnish", MULTILINGUAL_MODEL)]
)
def test_default_model_follows_the_title_language(options, language, expected_name):
    options(TEXT_MODEL="auto", TITLE_LANGUAGE=language)
    assert get_text_model_name() == expected_name


@pytest.mark.usefixtures("empty_cache")
def test_stalled_download_times_out_and_is_reported(options, monkeypatch, tmp_path):
    options(TEXT_MODEL="example/model", TEXT_MODEL_TIMEOUT_SECONDS=1)
    messages = []
    with socket.create_server(("127.0.0.1", 0)) as silent_server:
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{silent_server.getsockname()[1]}")
        assert fetch_text_encoder(messages.append) is None
    assert "could not be fetched: it took over 1 s" in messages[1]
    assert messages[2].startswith("Text is matched by words only")
    assert not list((tmp_path / "cache" / "text-models").iterdir())


@pytest.mark.usefixtures("empty_cache")
def test_missing_directory_is_reported(options, tmp_path):
    options(TEXT_MODEL=str(tmp_path / "missing"))
    messages = []
    assert fetch_text_encoder(messages.append) is None
    assert messages[1].endswith("there is no such directory")


@pytest.mark.usefixtures("empty_cache", "seeded_site")
def test_index_follows_the_available_model(options, train, superuser_client, settings, tmp_path):
    def get_overview():
        return superuser_client.get("/admin/").text

    train("tfidf")  # without a text model, as release 0.1.0 did
    name = str(tmp_path / "model")
    save_static_model(name)
    options(TEXT_MODEL=name)
    assert compaction.compact_if_due() is None
    assert get_served_text_model() is None
    assert f"words only: the text model {name} is not loaded" in get_overview()

    get_cache_directory(name).mkdir(parents=True)  # a damaged entry
    assert fetch_text_encoder().is_known_word("sofa")
    assert compaction.compact_if_due()
    assert get_served_text_model() == name
    assert f"by meaning, with {name}" in get_overview()

    train("tfidf")
    settings.CACHE_DIR = tmp_path / "cache of another node"
    assert load_text_encoder() is None
    assert compaction.compact_if_due() is None
    compaction.compact_index()
    assert get_served_text_model() == name

    options(TEXT_MODEL="off")
    assert compaction.compact_if_due()
    assert get_served_text_model() is None


def test_default_model_agrees_with_its_library_and_relates_synonyms(options):
    """The first run downloads the model."""
    options(TEXT_MODEL="auto")
    encoder = fetch_text_encoder()
    titles = ["grey three seater sofa", "grey touch lamp", "wedgwood jasperware dx1200 teapot"]
    vectors = np.array([encoder.embed_words(title.split()) for title in titles])
    expected = StaticModel.from_pretrained(ENGLISH_MODEL, force_download=False).encode(titles)
    expected = expected[:, : encoder.dimensions]
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    assert vectors == pytest.approx(expected, abs=0.01)
    sofa, lamp, _ = vectors @ encoder.embed_words(["couch"])
    assert sofa > lamp + 0.2
    assert encoder.is_known_word("couch")
    assert not encoder.is_known_word("whirpool")
