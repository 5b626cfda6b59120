"""Learns the cluster dictionary: the lexicon, then the roots, then each root's clusters."""

from itertools import chain, compress
from typing import NamedTuple

import numpy as np

from recommender.core.alternatives.analysis.lexicon import Lexicon
from recommender.core.alternatives.options import ClusterOptions
from recommender.core.alternatives.retrieval.clusters import Clusters
from recommender.core.data.dataset import Dataset
from recommender.core.data.parameters import Parameters
from recommender.core.data.timeline import Timeline
from recommender.core.structures.hashing import hash_id
from recommender.core.structures.key_map import KeyMap
from recommender.core.structures.progress import report_detail
from recommender.core.structures.ragged_array import RaggedArray, build_ragged_array
from recommender.core.structures.string_array import StringArray
from recommender.core.text.tokenizer import tokenize_text
from recommender.core.training.clusters.feature_index import FeatureIndex, build_feature_index
from recommender.core.training.clusters.inversion import invert_ragged_array
from recommender.core.training.clusters.lexicon_learning import learn_lexicon
from recommender.core.training.clusters.roots import ClusterRoot, find_query_roots, iter_title_roots
from recommender.core.training.clusters.splitting import RootSplitter
from recommender.core.training.corpus import find_filler_terms


class _LearnedCluster(NamedTuple):
    root_index: int
    support: float  # extrapolated from the sample to all listings


def learn_clusters(
    dataset: Dataset,
    now: float,
    parameters: Parameters,
    options: ClusterOptions | None = None,
    timeline: Timeline | None = None,
) -> Clusters:
    """Learn from the searches and listings of `dataset` before `now`, including ended listings.

    Pass the `timeline` of `dataset`, if there is one, to save building another.
    """
    options = options or ClusterOptions()
    listings = (timeline or Timeline(dataset)).get_listings_at(now)
    attribute_values = {value for pairs in set(listings.attributes) for _, value in pairs}
    attribute_words = {word for value in attribute_values for word in tokenize_text(value)}
    titles, words = dataset.title_cache.encode_titles(listings.title)
    is_filler = find_filler_terms(titles, words)
    fillers = set(compress(words, is_filler))
    report_detail("phrases and misspellings")
    learned = learn_lexicon(
        titles.remap_codes(np.where(is_filler, -1, np.arange(len(words)))),
        words,
        protected_words=attribute_words,
        language=options.title_language,
    )

    tie_breakers = np.random.default_rng(parameters.seed).random(len(listings))
    sample = np.lexsort((tie_breakers, listings.listed_at))[-options.cluster_sample :]
    category_names = {
        hash_id(category.category_id): category.name for category in dataset.categories
    }
    report_detail("features")
    index = build_feature_index(
        listings[sample], learned.titles.take_rows(sample), learned, category_names
    )

    candidate_roots = chain(
        find_query_roots(
            dataset.events.slice_by_time(-np.inf, now), learned.lexicon, index, fillers
        ),
        iter_title_roots(index, options.cluster_min_support),
    )
    splitter = RootSplitter(index, options.cluster_min_support)
    support_scale = len(listings) / max(len(sample), 1)
    clusters: dict[frozenset[int], _LearnedCluster] = {}  # by feature codes
    roots: list[ClusterRoot] = []
    for root in candidate_roots:
        if len(roots) == options.cluster_roots:
            break
        previous_count = len(clusters)
        for features, support in splitter.iter_clusters(root):
            clusters.setdefault(features, _LearnedCluster(len(roots), support * support_scale))
        if len(clusters) > previous_count:
            roots.append(root)
            report_detail(f"{len(clusters):,} found")
    return _build_dictionary(learned.lexicon, index, roots, clusters)


def _build_dictionary(
    lexicon: Lexicon,
    index: FeatureIndex,
    roots: list[ClusterRoot],
    clusters: dict[frozenset[int], _LearnedCluster],
) -> Clusters:
    """Pack `clusters` into arrays, renumbering the features of `index` that they use."""
    expressions = build_ragged_array([sorted(features) for features in clusters])
    used_features, codes = np.unique(expressions.codes, return_inverse=True)
    feature_codes = RaggedArray(expressions.offsets, codes.astype(np.int32))
    postings = invert_ragged_array(feature_codes, len(used_features))
    feature_idf = np.log1p(len(clusters) / postings.row_lengths)
    idf_sums = np.bincount(feature_codes.row_indexes, feature_idf[codes], len(clusters))
    feature_labels = StringArray()
    feature_labels.append([index.labels[feature] for feature in used_features.tolist()])
    root_texts = StringArray()
    root_texts.append([root.text for root in roots])
    return Clusters(
        lexicon=lexicon,
        feature_code_by_key=KeyMap.from_arrays(
            index.keys[used_features], np.arange(len(used_features))
        ),
        feature_labels=feature_labels,
        feature_idf=feature_idf,
        postings=postings,
        feature_codes=feature_codes,
        idf_sums=idf_sums.astype(np.float64),
        support=np.array([round(cluster.support) for cluster in clusters.values()], np.int32),
        root_indexes=np.array([cluster.root_index for cluster in clusters.values()], np.int32),
        root_texts=root_texts,
        root_user_counts=np.array([root.user_count for root in roots], np.int32),
    )
