"""Encodes features with the codes of one listing index, as input to the kernels."""

from typing import NamedTuple

import numpy as np

from recommender.core.alternatives.analysis.features import Feature, FeatureKind
from recommender.core.index.listing_index import ListingIndex
from recommender.core.index.taxonomy import UNCATEGORIZED
from recommender.core.index.vocabulary import get_term_idf
from recommender.core.structures.arrays import Floats, Ints, Keys, Mask
from recommender.core.structures.compiled import kernel
from recommender.core.structures.hashing import NO_KEY
from recommender.core.structures.key_map import HashTables, lookup_keys

# FeatureKind as plain integers, for the kernels.
TERM_KIND = FeatureKind.TERM.value
ATTRIBUTE_KIND = FeatureKind.ATTRIBUTE.value
CATEGORY_KIND = FeatureKind.CATEGORY.value

IDF_EXPONENT = 0.25  # a term's similarity weight is its IDF to this power
_INEXACT_MATCH_STRENGTH = 0.6  # of an inflection or a misspelling; the exact word has 1
# Weights relative to the mean term weight.
_RELATIVE_WEIGHT_BY_KIND = {
    FeatureKind.ATTRIBUTE: 0.5,
    FeatureKind.CATEGORY: 1.0,
    FeatureKind.PHRASE: 0.1,
}
_RELATIVE_WEIGHTS = np.array([_RELATIVE_WEIGHT_BY_KIND.get(kind, 1.0) for kind in FeatureKind])


class EncodedQuery(NamedTuple):
    """An entry is one indexed word, facet or category that matches a feature. Terms come first."""

    # By entry:
    kinds: Ints
    codes: Ints
    feature_indexes: Ints
    match_strengths: Floats  # in [0, 1]
    # By feature:
    feature_weights: Floats


def encode_query(
    index: ListingIndex, features: list[Feature], query_word_keys: frozenset[int] = frozenset()
) -> EncodedQuery:
    """Encode `features`, whose terms come first, with the codes of `index`.

    If the text has two forms of a term, only the one in `query_word_keys` counts as exact.
    """
    exact_keys = {
        key
        for feature in features
        for key in query_word_keys.intersection(feature.exact_keys) or feature.exact_keys
    }
    form_keys = [key for feature in features for key in feature.form_keys]
    columns = _encode_features(
        feature_kinds=np.array([feature.kind for feature in features], np.int64),
        form_counts=np.array([len(feature.form_keys) for feature in features], np.int64),
        form_keys=np.array(form_keys, np.int64),
        is_exact=np.array([key in exact_keys for key in form_keys], bool),
        word_tables=index.title_terms.encoder.codes.tables,
        facet_tables=index.facets.encoder.codes.tables,
        category_tables=index.taxonomy.code_by_key.tables,
        idf=index.vocabulary.idf,
    )
    return EncodedQuery(*columns)


@kernel
def _encode_features(
    feature_kinds: Ints,
    form_counts: Ints,
    form_keys: Keys,
    is_exact: Mask,
    word_tables: HashTables,
    facet_tables: HashTables,
    category_tables: HashTables,
    idf: Floats,
) -> tuple[Ints, Ints, Ints, Floats, Floats]:
    """Return the fields of EncodedQuery. Feature i owns the next `form_counts[i]` form keys."""
    kinds = np.empty_like(form_keys)
    codes = np.empty_like(form_keys)
    feature_indexes = np.empty_like(form_keys)
    strengths = np.empty(len(form_keys))
    weights = np.empty(len(feature_kinds))
    start = 0
    size = 0
    term_count = 0
    for feature, kind in enumerate(feature_kinds):
        stop = start + form_counts[feature]
        if kind == TERM_KIND:
            tables = word_tables
        elif kind == ATTRIBUTE_KIND:
            tables = facet_tables
        else:
            tables = category_tables
        min_idf = idf[-1]  # of an unknown term
        for form, code in enumerate(lookup_keys(tables, form_keys[start:stop])):
            kinds[size] = kind
            codes[size] = code
            feature_indexes[size] = feature
            strengths[size] = 1.0 if is_exact[start + form] else _INEXACT_MATCH_STRENGTH
            if kind == CATEGORY_KIND and form_keys[start + form] == NO_KEY:
                # An uncategorized listing satisfies the seed's category, but scores 0 for it.
                codes[size] = UNCATEGORIZED
                strengths[size] = 0.0
            if kind == TERM_KIND and code >= 0:  # a term has the IDF of its most frequent form
                min_idf = min(min_idf, get_term_idf(idf, code) or min_idf)  # 0 is filler
            size += codes[size] >= 0
        start = stop
        if kind == TERM_KIND:
            term_count += 1
            weights[feature] = np.float64(min_idf) ** IDF_EXPONENT
        else:
            mean_term_weight = weights[:term_count].mean() if term_count else 1.0
            weights[feature] = mean_term_weight * _RELATIVE_WEIGHTS[kind]
    return kinds[:size], codes[:size], feature_indexes[:size], strengths[:size], weights
