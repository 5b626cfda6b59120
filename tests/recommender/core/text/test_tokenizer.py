import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recommender.core.text.tokenizer import tokenize_text
from tests.support.property_testing import deterministic


@deterministic
@given(st.text())
def test_terms_do_not_depend_on_the_unicode_normal_form(text):
    decomposed = unicodedata.normalize("NFD", text)
    composed = unicodedata.normalize("NFC", text)
    assert tokenize_text(decomposed) == tokenize_text(composed)


@pytest.mark.parametrize(
    ("title", "query"),
    [
        ("Größe", "GROSSE"),
        ("Ёлка", "елка"),
        ("ＳＯＮＹ™", "sony"),
        ("Lørdag", "lordag"),
        ("ｶﾒﾗ", "カメラ"),
    ],
)
def test_equivalent_spellings_give_the_same_terms(title, query):
    assert tokenize_text(title) == tokenize_text(query) != []


def test_combining_vowel_marks_are_kept():
    assert tokenize_text("किताब") == ["किताब"]
