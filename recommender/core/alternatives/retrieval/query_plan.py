"""Matches a seed and its search context to clusters, and derives the recall expression."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from recommender.core.alternatives.analysis.features import (
    Feature,
    FeatureKind,
    format_conjunction,
    select_terms,
)
from recommender.core.alternatives.analysis.query_parsing import find_seed_variants
from recommender.core.alternatives.analysis.search_context import SearchContext
from recommender.core.alternatives.retrieval.clusters import ClusterMatch, Clusters
from recommender.core.alternatives.retrieval.encoded_query import EncodedQuery, encode_query
from recommender.core.index.listing_index import ListingIndex
from recommender.core.query.analyzer import tokenize_query
from recommender.core.structures.arrays import Floats, Ints
from recommender.core.structures.hashing import hash_ids
from recommender.core.structures.key_map import MISSING

# Of a boosting factor. For "1/2 washers", a washer of another size beats a 1/2 in. bolt.
_NUMBER_WEIGHT = 0.6


@dataclass(frozen=True)
class QueryPlan:
    """Bit i of each mask stands for `features[i]`."""

    features: list[Feature]
    context: SearchContext
    query: EncodedQuery
    cluster_matches: list[ClusterMatch]
    conjunctions: Ints  # the recall expression is the OR of these masks; none implies another
    factor_mask: int  # the boosting factors, excluding phrases
    boost_shares: Floats  # by feature; they sum to 1, or to 0 without a related search

    @property
    def recall_expression(self) -> str:
        return " OR ".join(
            f"({format_conjunction(self.get_labels(mask))})" for mask in self.conjunctions.tolist()
        )

    @property
    def kept_terms(self) -> list[str]:
        best_cluster_mask = self.cluster_matches[0].shared_mask if self.cluster_matches else 0
        labels = self.get_labels(self.factor_mask or best_cluster_mask)
        return [label for label in labels if not label.startswith('"')]

    def get_labels(self, mask: int) -> list[str]:
        return [feature.label for bit, feature in enumerate(self.features) if mask >> bit & 1]


def build_query_plan(
    index: ListingIndex,
    clusters: Clusters,
    features: list[Feature],
    context: SearchContext,
    cluster_count: int,
) -> QueryPlan:
    """Plan retrieval from the `cluster_count` best clusters for a seed's `features`."""
    features = _add_query_variants(index, features, context)
    query = encode_query(index, features, context.query_word_keys)
    keys = np.array([feature.key for feature in features], np.int64)
    matches = clusters.find_best_matches(keys, context.boosts, cluster_count)
    # Phrases are not indexed. They are dropped, since a cluster also contains a phrase's terms.
    first_phrase = sum(feature.kind != FeatureKind.PHRASE for feature in features)
    masks = [match.shared_mask & ((1 << first_phrase) - 1) for match in matches]

    boost_shares = context.boosts
    factor_mask = 0
    if context.searches:
        # The search is always a conjunction, even if it is too rare to have a learned cluster.
        factor_indexes = context.boosts[:first_phrase].nonzero()[0].tolist()
        factor_mask = sum(1 << bit for bit in factor_indexes)
        masks.append(factor_mask)
        boost_shares = context.boosts * query.feature_weights**2
        boost_shares *= [_NUMBER_WEIGHT if each.label[0].isdigit() else 1 for each in features]
        boost_shares[first_phrase:] = 0  # a phrase's terms are already counted
        boost_shares /= boost_shares.sum()
    if matches:
        # So is the whole title, and each term that is too rare or too new to be in a cluster.
        term_count = len(select_terms(features))
        masks.append((1 << term_count) - 1)
        is_unclustered = clusters.feature_code_by_key.get(keys[:term_count]) == MISSING
        masks += [1 << bit for bit in is_unclustered.nonzero()[0].tolist()]
    conjunctions = np.array(_remove_redundant_masks(masks), np.int64)
    return QueryPlan(features, context, query, matches, conjunctions, factor_mask, boost_shares)


def _add_query_variants(
    index: ListingIndex, features: list[Feature], context: SearchContext
) -> list[Feature]:
    """Let a boosting factor match whatever the user's own word for it matches.

    After a search for "36 door", the seed's "36in" also matches "36", as an inexact form.
    """
    seed_words = {feature.label for feature in features}
    words = {word for search in context.searches for word in tokenize_query(search.query)}
    features = list(features)
    for word in sorted(words - seed_words - index.filler_words):
        variants = find_seed_variants(index, word, seed_words)
        for position in context.factor_indexes:
            if (factor := features[position]).label in variants:
                form_keys = dict.fromkeys([*factor.form_keys, *hash_ids(variants).tolist()])
                features[position] = factor._replace(form_keys=tuple(form_keys))
    return features


def _remove_redundant_masks(masks: Iterable[int]) -> list[int]:
    """Drop empty masks, duplicates and supersets of another mask, which add nothing to an OR."""
    unique = [mask for mask in dict.fromkeys(masks) if mask]
    minimal: list[int] = []
    for mask in sorted(unique, key=int.bit_count):
        for subset in minimal:
            if mask & subset == subset:
                break
        else:
            minimal.append(mask)
    return [mask for mask in unique if mask in minimal]
