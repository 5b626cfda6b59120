import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from recommender.core.structures.arrays import to_object_array
from recommender.core.text import title_cache
from recommender.core.text.title_cache import TitleCache, encode_titles
from tests.support.property_testing import deterministic


@deterministic
@given(st.lists(st.lists(st.text("abÄ1 !", max_size=5), max_size=8), max_size=4))
def test_the_cache_gives_the_codes_of_a_fresh_encoding_whatever_it_holds(batches):
    cache = TitleCache()
    for titles in map(to_object_array, batches):
        np.testing.assert_equal(cache.encode_titles(titles), encode_titles(titles))


def test_each_distinct_title_is_tokenized_once(monkeypatch):
    tokenized = []
    monkeypatch.setattr(title_cache, "tokenize_text", lambda text: tokenized.append(text) or [text])
    cache = TitleCache()
    for titles in (["b", "a", "b"], ["c", "a"]):
        cache.encode_titles(to_object_array(titles))
    assert tokenized == ["b", "a", "c"]
