"""Feature extraction, shared by titles and queries."""

from collections.abc import Iterable, Sequence
from enum import IntEnum
from itertools import chain, pairwise, zip_longest
from typing import NamedTuple

from recommender.core.alternatives.analysis.lexicon import Lexicon, Term, hash_phrase
from recommender.core.structures.hashing import NO_KEY, hash_id

# Limits for one text. With the category, these features fit in a 64-bit mask.
MAX_WORDS = 40
MAX_ATTRIBUTES = 20
_CATEGORY_SALT = hash_id("\tcategory")  # distinguishes the category "piano" from the term


class FeatureKind(IntEnum):
    TERM = 0
    ATTRIBUTE = 1
    CATEGORY = 2
    PHRASE = 3


class Feature(NamedTuple):
    kind: FeatureKind
    key: int
    label: str  # display text
    stem: str = ""  # terms only
    form_keys: tuple[int, ...] = ()  # every key under which the listing index may store it
    exact_keys: tuple[int, ...] = ()  # the subset of `form_keys` that occurs in the text
    term_indexes: tuple[int, ...] = ()  # phrases only: the feature indexes of the two terms


def build_category_feature(category_key: int, name: str) -> Feature:
    return Feature(
        FeatureKind.CATEGORY,
        category_key ^ _CATEGORY_SALT,
        f"category={name or '(unnamed)'}",
        form_keys=(category_key, NO_KEY),
        exact_keys=(category_key,),
    )


def extract_features(
    lexicon: Lexicon,
    words: Sequence[str],
    attribute_facets: Iterable[str] = (),
    category_key: int = NO_KEY,
    category_name: str = "",
    *,
    correct_spelling: bool = True,
) -> list[Feature]:
    """Return the terms of `words`, the attributes, the category and the phrases, in that order.

    `attribute_facets` are "name=value" strings, as the listing index stores them.
    """
    words = words[:MAX_WORDS]
    terms = [lexicon.get_term(word) for word in words]
    features: list[Feature] = []
    index_by_stem: dict[str, int] = {}
    for position, word in enumerate(words):
        if correct_spelling and not terms[position].is_known:
            terms[position] = _correct_in_context(lexicon, word, terms, position)
        stem, form_keys, _ = terms[position]
        index = index_by_stem.setdefault(stem, len(features))
        if index == len(features):
            features.append(
                Feature(FeatureKind.TERM, hash_id(stem), word, stem, form_keys, (hash_id(word),))
            )
        else:
            exact_keys = (*features[index].exact_keys, hash_id(word))
            features[index] = features[index]._replace(exact_keys=exact_keys)

    for facet in _select_attributes(attribute_facets):
        key = hash_id(facet)
        features.append(
            Feature(FeatureKind.ATTRIBUTE, key, facet, form_keys=(key,), exact_keys=(key,))
        )
    if category_key != NO_KEY:
        features.append(build_category_feature(category_key, category_name))

    bigrams = {
        hash_phrase(left.stem, right.stem): (index_by_stem[left.stem], index_by_stem[right.stem])
        for left, right in pairwise(terms)
    }
    phrase_flags = lexicon.match_phrases(list(bigrams))
    for (key, term_indexes), is_phrase in zip(bigrams.items(), phrase_flags, strict=True):
        if is_phrase:
            label = f'"{features[term_indexes[0]].label} {features[term_indexes[1]].label}"'
            features.append(Feature(FeatureKind.PHRASE, key, label, term_indexes=term_indexes))
    return features


def select_terms(features: Iterable[Feature]) -> list[Feature]:
    return [feature for feature in features if feature.kind == FeatureKind.TERM]


def _select_attributes(facets: Iterable[str]) -> list[str]:
    """Keep MAX_ATTRIBUTES, round-robin by name, so that one long list displaces no other name."""
    facets_by_name: dict[str, list[str]] = {}
    for facet in dict.fromkeys(facets):
        facets_by_name.setdefault(facet.partition("=")[0], []).append(facet)
    interleaved = chain.from_iterable(zip_longest(*facets_by_name.values()))
    return list(filter(None, interleaved))[:MAX_ATTRIBUTES]


def _correct_in_context(lexicon: Lexicon, word: str, terms: list[Term], position: int) -> Term:
    """Correct the unknown `word` only if that completes a phrase, since it may be a rare brand."""
    previous_terms = terms[max(position - 1, 0) : position]
    next_terms = terms[position + 1 : position + 2]
    for suggestion in lexicon.suggest_corrections(word, strict=True):
        correction = lexicon.get_term(suggestion)
        phrase_keys = [hash_phrase(term.stem, correction.stem) for term in previous_terms]
        phrase_keys += [hash_phrase(correction.stem, term.stem) for term in next_terms]
        if any(lexicon.match_phrases(phrase_keys)):
            form_keys = (*terms[position].form_keys, *correction.form_keys)
            return correction._replace(form_keys=form_keys)
    return terms[position]


def format_conjunction(labels: Sequence[str]) -> str:
    """Join `labels` with AND, omitting the words that a phrase among them contains.

    >>> format_conjunction(["baby", "piano", "toy", "color=red", '"baby piano"'])
    'toy AND color=red AND "baby piano"'
    """
    phrase_words = {word for label in labels if label[0] == '"' for word in label[1:-1].split()}
    return " AND ".join(label for label in labels if label not in phrase_words)
