"""A forward and an inverted index of the training listings' features."""

from dataclasses import dataclass

import numpy as np

from recommender.core.alternatives.analysis.features import build_category_feature
from recommender.core.alternatives.analysis.lexicon import hash_phrase
from recommender.core.data.dataset import Listings
from recommender.core.index.facets import format_attribute_facet
from recommender.core.structures.arrays import Ints, Keys
from recommender.core.structures.compiled import kernel
from recommender.core.structures.hashing import NO_KEY, hash_ids
from recommender.core.structures.key_map import KeyMap
from recommender.core.structures.ragged_array import RaggedArray
from recommender.core.structures.term_index import encode_term_lists
from recommender.core.training.clusters.inversion import invert_ragged_array
from recommender.core.training.clusters.lexicon_learning import (
    LearnedLexicon,
    decode_bigrams,
    extract_bigrams,
)


@dataclass(frozen=True)
class FeatureIndex:
    """Feature codes number the terms first, then the attributes, categories and phrases."""

    keys: Keys  # by feature code
    code_by_key: KeyMap
    labels: list[str]  # by feature code
    term_count: int
    first_phrase_code: int
    phrase_terms: Ints  # (phrases, 2) term codes
    row_features: RaggedArray  # by listing: ascending feature codes
    postings: RaggedArray  # by feature code: ascending listing rows

    def expand_phrase(self, feature: int) -> list[int]:
        """Return `feature`, preceded by its terms if it is a phrase.

        A seed that has those terms apart then still matches.
        """
        if feature < self.first_phrase_code:
            return [feature]
        return [*self.phrase_terms[feature - self.first_phrase_code].tolist(), feature]

    def find_matching_rows(self, features: list[int], candidate_rows: Ints | None = None) -> Ints:
        """Return the rows that have all `features`, among `candidate_rows` if given."""
        lists = sorted((self.postings.get_row(feature) for feature in features), key=len)
        rows = lists.pop(0) if candidate_rows is None else candidate_rows
        for postings in lists:
            rows = _intersect_sorted(rows, postings)
        return rows


def build_feature_index(
    listings: Listings,
    titles: RaggedArray,
    learned: LearnedLexicon,
    category_names: dict[int, str],
) -> FeatureIndex:
    """Index `listings`, whose `titles` are term codes. `category_names` is by category key."""
    stems = learned.lexicon.stems.to_list()
    term_labels = learned.term_labels

    facets_by_attributes = {
        attributes: [format_attribute_facet(*pair) for pair in attributes]
        for attributes in set(listings.attributes)
    }
    row_facets, facets = encode_term_lists(
        map(facets_by_attributes.__getitem__, listings.attributes)
    )

    categorized_rows = np.flatnonzero(listings.category != NO_KEY)
    category_keys, category_indexes = np.unique(
        listings.category[categorized_rows], return_inverse=True
    )
    categories = [
        build_category_feature(key, category_names.get(key, "")) for key in category_keys.tolist()
    ]

    bigrams, bigram_rows = extract_bigrams(titles, len(stems))
    is_phrase = np.isin(bigrams, learned.phrase_codes)
    phrase_codes, phrase_indexes = np.unique(bigrams[is_phrase], return_inverse=True)
    phrase_terms = np.stack(decode_bigrams(phrase_codes, len(stems)), axis=1)
    phrases = phrase_terms.tolist()

    first_category_code = len(stems) + len(facets)
    first_phrase_code = first_category_code + len(categories)
    labels = [*term_labels, *facets, *(category.label for category in categories)]
    labels += (f'"{term_labels[left]} {term_labels[right]}"' for left, right in phrases)
    other_keys = [category.key for category in categories]
    other_keys += (hash_phrase(stems[left], stems[right]) for left, right in phrases)
    keys = np.concatenate([hash_ids([*stems, *facets]), np.array(other_keys, np.int64)])

    row_features = _group_codes_by_row(
        rows=np.concatenate(
            [titles.row_indexes, row_facets.row_indexes, categorized_rows, bigram_rows[is_phrase]]
        ),
        codes=np.concatenate(
            [
                titles.codes,
                len(stems) + row_facets.codes,
                first_category_code + category_indexes,
                first_phrase_code + phrase_indexes,
            ]
        ),
        row_count=len(listings),
        code_count=max(len(keys), 1),
    )
    return FeatureIndex(
        keys=keys,
        code_by_key=KeyMap.from_arrays(keys, np.arange(len(keys))),
        labels=labels,
        term_count=len(stems),
        first_phrase_code=first_phrase_code,
        phrase_terms=phrase_terms,
        row_features=row_features,
        postings=invert_ragged_array(row_features, len(keys)),
    )


def _group_codes_by_row(rows: Ints, codes: Ints, row_count: int, code_count: int) -> RaggedArray:
    """Return each row's unique codes in ascending order, from parallel `rows` and `codes`."""
    pairs = np.sort(rows * code_count + codes)
    rows, codes = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], code_count)
    return RaggedArray(rows.searchsorted(np.arange(row_count + 1)), codes.astype(np.int32))


@kernel
def _intersect_sorted(shorter: Ints, longer: Ints) -> Ints:
    if not len(longer):
        return shorter[:0]
    positions = np.minimum(np.searchsorted(longer, shorter), len(longer) - 1)
    common: Ints = shorter[longer[positions] == shorter]
    return common
