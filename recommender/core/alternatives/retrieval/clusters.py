"""The cluster dictionary. A cluster is a conjunction of features, so it outlives its listings."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from recommender.core.alternatives.analysis.features import format_conjunction
from recommender.core.alternatives.analysis.lexicon import Lexicon
from recommender.core.structures.arrays import Floats, Ints, Keys
from recommender.core.structures.compiled import kernel
from recommender.core.structures.hashing import hash_id
from recommender.core.structures.key_map import MISSING, KeyMap
from recommender.core.structures.ragged_array import RaggedArray, build_ragged_array
from recommender.core.structures.string_array import StringArray
from recommender.core.text.tokenizer import tokenize_text

_MASK_BITS = 63
_BLOCK_SIZE = 4096  # clusters accumulated at a time, so that the accumulators stay in CPU cache


class Cluster(NamedTuple):
    cluster_id: int
    expression: str
    support: int  # matching listings at training time; an estimate if they were sampled
    origin: str  # "query" or "titles"
    root: str  # the query or phrase that the cluster specializes
    unique_user_count: int  # users who searched for the root


class ClusterMatch(NamedTuple):
    cluster_id: int
    shared_mask: int  # bit i is set if the cluster has seed feature i
    boost: float  # the sum of IDF times boost over its boosting factors
    fit: float  # the shared IDF sum, times its share of the cluster's IDF sum


def _create_empty_ints() -> Ints:
    return np.zeros(0, np.int32)


@dataclass
class Clusters:
    """Cluster ids follow the descending frequency of their roots. `Clusters()` is untrained."""

    lexicon: Lexicon = field(default_factory=Lexicon)
    # By feature code:
    feature_code_by_key: KeyMap = field(default_factory=KeyMap)
    feature_labels: StringArray = field(default_factory=StringArray)
    feature_idf: Floats = field(default_factory=lambda: np.zeros(0))  # over clusters; > 0
    postings: RaggedArray = field(default_factory=lambda: build_ragged_array([]))  # ascending ids
    # By cluster id:
    feature_codes: RaggedArray = field(default_factory=lambda: build_ragged_array([]))
    idf_sums: Floats = field(default_factory=lambda: np.zeros(0))
    support: Ints = field(default_factory=_create_empty_ints)
    root_indexes: Ints = field(default_factory=_create_empty_ints)
    # By root index:
    root_texts: StringArray = field(default_factory=StringArray)
    root_user_counts: Ints = field(default_factory=_create_empty_ints)  # 0 for a title root

    def __len__(self) -> int:
        return self.feature_codes.row_count

    def count_matching(self, search: str = "") -> int:
        """Count the clusters that contain every word of `search`, in any form."""
        return len(self._find_cluster_ids(search))

    def get_page(self, offset: int = 0, limit: int = 50, search: str = "") -> list[Cluster]:
        """Return a slice of the clusters that contain every word of `search`, in any form."""
        cluster_ids = self._find_cluster_ids(search)[offset : offset + limit]
        return [self.get_cluster(cluster_id) for cluster_id in cluster_ids.tolist()]

    def get_cluster(self, cluster_id: int) -> Cluster:
        root_indexes = self.root_indexes[cluster_id : cluster_id + 1]
        user_count = int(self.root_user_counts[root_indexes[0]])
        labels = self.feature_labels.get_strings(self.feature_codes.get_row(cluster_id))
        return Cluster(
            cluster_id=cluster_id,
            expression=format_conjunction(labels),
            support=int(self.support[cluster_id]),
            origin="query" if user_count else "titles",
            root=self.root_texts.get_strings(root_indexes)[0],
            unique_user_count=user_count,
        )

    def find_best_matches(self, keys: Keys, boosts: Floats, count: int) -> list[ClusterMatch]:
        """Return the `count` clusters that best match a seed, with distinct `shared_mask`s.

        `keys` and `boosts` have one entry for each seed feature. The order is by descending
        (boost, fit). Each boosting factor adds a positive boost, so a cluster whose factors are a
        strict subset of another's always ranks below it.
        """
        codes = self.feature_code_by_key.get(keys[:_MASK_BITS])
        columns = _select_top_clusters(
            codes, boosts, self.postings, self.feature_idf, self.idf_sums, count
        )
        return list(map(ClusterMatch, *(column.tolist() for column in columns), strict=True))

    def _find_cluster_ids(self, search: str) -> Ints:
        cluster_ids: Ints = np.arange(len(self))
        words = tokenize_text(search)
        if search.strip() and not words:
            return cluster_ids[:0]
        for word in words:
            code = self.feature_code_by_key.get_one(hash_id(self.lexicon.get_term(word).stem))
            postings = cluster_ids[:0] if code == MISSING else self.postings.get_row(code)
            cluster_ids = np.intersect1d(cluster_ids, postings, assume_unique=True)
        return cluster_ids


@kernel
def _select_top_clusters(
    codes: Keys,
    boosts: Floats,
    postings: RaggedArray,
    feature_idf: Floats,
    idf_sums: Floats,
    count: int,
) -> tuple[Ints, Ints, Floats, Floats]:
    """Return the fields of up to `count` ClusterMatch values as columns, best first."""
    top_ids = np.full(count, -1, np.int64)
    top_masks = np.zeros(count, np.int64)
    top_boosts = np.full(count, -1.0)
    top_fits = np.zeros(count)
    # Accumulators, by offset in the current block:
    block_masks = np.zeros(_BLOCK_SIZE, np.int64)
    block_idf = np.zeros(_BLOCK_SIZE)
    block_boosts = np.zeros(_BLOCK_SIZE)
    hit_offsets = np.empty(_BLOCK_SIZE + 1, np.int64)
    cursors = np.zeros(len(codes), np.int64)  # by seed feature: the next posting to read

    for block_start in range(0, len(idf_sums), _BLOCK_SIZE):
        hit_count = 0
        for feature in range(len(codes)):
            code = codes[feature]
            if code < 0:
                continue
            cluster_ids = postings.codes[postings.offsets[code] : postings.offsets[code + 1]]
            cursor = cursors[feature]
            idf = feature_idf[code]
            feature_boost = idf * boosts[feature]
            while cursor < len(cluster_ids) and cluster_ids[cursor] < block_start + _BLOCK_SIZE:
                offset = np.uint32(cluster_ids[cursor] - block_start)
                hit_offsets[hit_count] = offset
                hit_count += block_masks[offset] == 0  # a branch-free append of a first hit
                block_masks[offset] |= 1 << feature
                block_idf[offset] += idf
                block_boosts[offset] += feature_boost
                cursor += 1
            cursors[feature] = cursor

        for hit in hit_offsets[:hit_count]:
            mask = block_masks[hit]
            boost = block_boosts[hit]
            fit = block_idf[hit] ** 2 / idf_sums[block_start + hit]
            block_masks[hit] = 0
            block_idf[hit] = 0
            block_boosts[hit] = 0
            if (boost, fit) <= (top_boosts[-1], top_fits[-1]):
                continue
            # Evict the entry with the same mask if there is one, and otherwise the last.
            rank = 0
            while rank < count - 1 and top_masks[rank] != mask:
                rank += 1
            if (boost, fit) <= (top_boosts[rank], top_fits[rank]):
                continue
            while rank > 0 and (boost, fit) > (top_boosts[rank - 1], top_fits[rank - 1]):
                top_ids[rank] = top_ids[rank - 1]
                top_masks[rank] = top_masks[rank - 1]
                top_boosts[rank] = top_boosts[rank - 1]
                top_fits[rank] = top_fits[rank - 1]
                rank -= 1
            top_ids[rank] = block_start + hit
            top_masks[rank] = mask
            top_boosts[rank] = boost
            top_fits[rank] = fit

    size = np.count_nonzero(top_ids >= 0)
    return top_ids[:size], top_masks[:size], top_boosts[:size], top_fits[:size]
