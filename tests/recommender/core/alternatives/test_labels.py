import pytest

from recommender.core.alternatives.analysis.features import extract_features
from recommender.core.alternatives.analysis.labels import format_shared_features
from recommender.core.alternatives.analysis.lexicon import Lexicon
from recommender.core.text.tokenizer import tokenize_text


@pytest.mark.parametrize(
    ("seed_title", "other_title", "expected_text"),
    [
        ("Ramones T-shirt size M", "Blondie T-shirt size M", "t shirt, size m"),
        ("Dress size 6", "Skirt size 8", ""),
        ("Akira volume 2", "Berserk volume 2", "volume 2"),
        ("Lot of 9 cars", "9 stamps", ""),
        ("Signed 8x10 photo", "Signed 8x10 print", "signed, 8x10"),
        ("Signed 8x10 COA", "8x10 COA", "8x10, coa"),
        ("Jeans size 28x32", "Jeans size 27x28", "jeans"),
    ],
)
def test_a_fragment_is_named_only_with_its_word(seed_title, other_title, expected_text):
    features = extract_features(Lexicon(), tokenize_text(seed_title))
    other_terms = tokenize_text(other_title)
    shared = [index for index, each in enumerate(features) if each.label in other_terms]
    assert format_shared_features(features, shared) == expected_text
