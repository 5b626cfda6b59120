"""Names the features that a listing shares with the seed, in a form that a buyer can read."""

import re

from recommender.core.alternatives.analysis.features import Feature, FeatureKind
from recommender.core.query.word_forms import is_dimension
from recommender.core.text.designators import is_designator

_MAX_NAMED_FEATURES = 3
_SIZE_WORDS = frozenset({"size", "sz", "grosse", "gr", "koko", "maat", "storlek", "taille"})
_is_fragment = re.compile(r"[a-z]|\d\d?|plus").fullmatch


def format_shared_features(features: list[Feature], shared_indexes: list[int]) -> str:
    """Name the first `shared_indexes` of the seed's `features`; "" if none is worth naming.

    A letter or a short number is named only with the word beside it: "t shirt", "volume 2".
    """
    shared_terms = {
        index: features[index].label
        for index in shared_indexes
        if features[index].kind == FeatureKind.TERM
    }
    for index, feature in enumerate(features):
        if is_dimension(feature.label):  # the terms of 8x10 are 8, 8x10 and 10
            shared_terms.pop(index - 1, None)
            shared_terms.pop(index + 1, None)
    names: dict[int, str] = {}
    for index in shared_indexes:
        if len(names) == _MAX_NAMED_FEATURES:
            break
        label = features[index].label
        if features[index].kind != FeatureKind.TERM:
            names[index] = label.replace("=", ": ", 1)
        elif index in shared_terms and (name := _take_name(shared_terms, index)):
            names[index] = name
    return ", ".join(name for _, name in sorted(names.items()))


def _take_name(shared_terms: dict[int, str], index: int) -> str:
    """Return the term at `index` with its adjacent fragments, which leave `shared_terms`."""
    label = shared_terms[index]
    previous = shared_terms.get(index - 1, "")
    following = shared_terms.get(index + 1, "")
    if label in _SIZE_WORDS:
        return (
            f"{label} {shared_terms.pop(index + 1)}"
            if following and is_designator(following)
            else ""
        )
    if _is_fragment(label):
        return ""
    del shared_terms[index]
    if is_dimension(label):
        return label
    if _is_fragment(previous) and shared_terms.get(index - 2) not in _SIZE_WORDS:
        label = f"{shared_terms.pop(index - 1)} {label}"
    if _is_fragment(following):
        label = f"{label} {shared_terms.pop(index + 1)}"
    return label
