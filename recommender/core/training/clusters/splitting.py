"""Splits a root into clusters. The paper leaves this method open.

A root's listings are split by the features that are both frequent and distinctive among them, or
that users filtered by. Each part is then split once more.
"""

from collections.abc import Iterator

import numpy as np

from recommender.core.structures.arrays import Floats, Ints
from recommender.core.structures.compiled import kernel
from recommender.core.structures.ragged_array import RaggedArray
from recommender.core.training.clusters.feature_index import FeatureIndex
from recommender.core.training.clusters.roots import ClusterRoot

_BRANCHING_FACTORS = (4, 1)  # children of a cluster, by depth
_MAX_SAMPLE_SIZE = 200  # listings of a cluster whose features are counted
_MIN_IMPLIED_SHARE = 0.95  # a feature of this share of the listings joins the expression
_MAX_IMPLIED_FEATURES = 3
_MAX_SPLIT_CANDIDATES = 12
_FILTER_WEIGHT = 10.0  # added to a feature's score if every user of the root filtered by it


class RootSplitter:
    def __init__(self, index: FeatureIndex, min_support: int) -> None:
        self._index = index
        self._min_support = min_support
        self._global_shares = index.postings.row_lengths / max(index.row_features.row_count, 1)
        self._count_buffer = np.zeros(len(index.keys), np.int32)

    def iter_clusters(self, root: ClusterRoot) -> Iterator[tuple[frozenset[int], int]]:
        """Yield the feature codes and the support of each cluster of `root`, depth first."""
        rows = self._index.find_matching_rows(root.features)
        if len(rows) >= self._min_support:
            yield from self._split_cluster(root, frozenset(root.features), rows, depth=0)

    def _split_cluster(
        self, root: ClusterRoot, features: frozenset[int], rows: Ints, depth: int
    ) -> Iterator[tuple[frozenset[int], int]]:
        index = self._index
        implied, split_features, split_scores = _score_features(
            index.row_features, rows, self._global_shares, self._count_buffer, self._min_support
        )
        added = [code for code in implied.tolist() if code not in features][:_MAX_IMPLIED_FEATURES]
        features = features.union(*map(index.expand_phrase, added))
        rows = index.find_matching_rows(added, rows)
        if len(rows) < self._min_support:
            return
        yield features, len(rows)
        if depth == len(_BRANCHING_FACTORS):
            return

        scores = dict(zip(split_features.tolist(), split_scores.tolist(), strict=True))
        for feature, user_count in root.filter_user_counts.items():
            scores[feature] = scores.get(feature, 0) + _FILTER_WEIGHT * user_count / root.user_count
        child_count = 0
        for feature in sorted(scores, key=lambda code: (-scores[code], code)):
            child_rows = index.find_matching_rows([feature], rows)
            if self._min_support <= len(child_rows) < len(rows):
                child_features = features.union(index.expand_phrase(feature))
                yield from self._split_cluster(root, child_features, child_rows, depth + 1)
                child_count += 1
                if child_count == _BRANCHING_FACTORS[depth]:
                    break


@kernel
def _score_features(
    row_features: RaggedArray, rows: Ints, global_shares: Floats, counts: Ints, min_support: int
) -> tuple[Ints, Ints, Floats]:
    """Return the implied features of `rows`, rarest first, and the best splits with their scores.

    `counts` is a scratch buffer by feature code, which is all zeros before and after the call.
    """
    stride = (len(rows) + _MAX_SAMPLE_SIZE - 1) // _MAX_SAMPLE_SIZE
    sample = rows[::stride]
    seen = []
    for row in sample:
        start = row_features.offsets[row]
        for feature in row_features.codes[start : row_features.offsets[row + 1]]:
            if not counts[feature]:
                seen.append(feature)
            counts[feature] += 1
    features = np.array(seen)
    shares = counts[features] / len(sample)
    counts[features] = 0
    scores = shares * np.log(shares / global_shares[features])  # pointwise KL divergence

    implied = features[(shares >= _MIN_IMPLIED_SHARE) & (scores > 0)]
    rarest_first = np.argsort(global_shares[implied], kind="mergesort")
    has_support = shares * len(rows) >= min_support - 0.5
    is_split = (shares < _MIN_IMPLIED_SHARE) & has_support & (scores > 0)
    best = np.argsort(-scores[is_split], kind="mergesort")[:_MAX_SPLIT_CANDIDATES]
    return implied[rarest_first], features[is_split][best], scores[is_split][best]
