"""Finds the sales that are most like a listing. It stores keys and numbers, and no text."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from recommender.core.data.sales import Sales
from recommender.core.pricing.features import PriceFeatures
from recommender.core.pricing.regression import INTERACTING_ATTRIBUTE_COUNT, PriceRegression
from recommender.core.structures.arrays import Floats, Ints
from recommender.core.structures.key_map import MISSING
from recommender.core.structures.postings import Postings, create_empty_postings

_CANDIDATE_COUNT = 300
_RANK_DISTANCE_WEIGHT = 0.5
_UNKNOWN_RANK_DISTANCE = 1 / 3  # the mean distance between two random ranks
_MIN_RELATIVE_SIMILARITY = 0.4  # of the best match


@dataclass(frozen=True)
class ComparableIndex:
    sales: Sales  # oldest first
    postings: Postings  # from a token code to the indexes of its sales
    inverse_norms: Floats  # of each sale's TF-IDF vector
    attribute_ranks: Floats  # shape (sale count, up to INTERACTING_ATTRIBUTE_COUNT)

    @classmethod
    def build(cls, sales: Sales, features: PriceFeatures, regression: PriceRegression) -> Self:
        """Index `sales`, which have `features` and on which `regression` was fitted."""
        tokens = features.tokens[np.argsort(features.tokens.row, kind="stable")]
        codes = regression.token_codes.get(tokens.key)
        tokens = tokens[codes != MISSING]
        codes = codes[codes != MISSING]
        weights = tokens.value * _compute_idf(regression.sale_counts[codes], len(sales))
        norms = np.sqrt(np.bincount(tokens.row, weights**2, len(sales)))
        ranks = regression.encoder.compute_ranks(features)[:, :INTERACTING_ATTRIBUTE_COUNT]
        return cls(
            sales=sales,
            postings=create_empty_postings().with_rows(codes, tokens.row).with_tail_as_base(),
            inverse_norms=(1 / np.maximum(norms, 1)).astype(np.float32),
            attribute_ranks=ranks.copy(),
        )

    def find_sales(self, features: PriceFeatures, regression: PriceRegression, count: int) -> Sales:
        """Return up to `count` sales that share a title term with the one listing of `features`.

        They are sorted by TF-IDF cosine, less a distance in numeric attributes, and then by time.
        """
        has_title_term = np.zeros(len(self.sales), bool)
        for code in regression.token_codes.get(features.title_terms.key).tolist():
            has_title_term[self._get_sale_indexes(code)] = True
        codes = regression.token_codes.get(features.tokens.key)
        idf = _compute_idf(regression.sale_counts[codes], len(self.sales))
        squared_weights = np.where(codes == MISSING, 0, features.tokens.value * idf) ** 2
        products = np.zeros(len(self.sales), np.float32)
        for code, squared_weight in zip(codes.tolist(), squared_weights.tolist(), strict=True):
            products[self._get_sale_indexes(code)] += squared_weight

        indexes = np.flatnonzero(has_title_term)[::-1]  # so that ties go to the latest
        norm = np.sqrt(max(squared_weights.sum(), 1))
        cosines = products[indexes] * self.inverse_norms[indexes] / norm
        is_close = cosines >= _MIN_RELATIVE_SIMILARITY * cosines.max(initial=0)
        best = np.flatnonzero(is_close)
        best = best[np.argsort(-cosines[best], kind="stable")[:_CANDIDATE_COUNT]]
        indexes = indexes[best]
        scores = cosines[best]

        ranks = regression.encoder.compute_ranks(features)[0, :INTERACTING_ATTRIBUTE_COUNT]
        if (is_given := ~np.isnan(ranks)).any():
            distances = np.abs(self.attribute_ranks[indexes] - ranks)[:, is_given]
            distances[np.isnan(distances)] = _UNKNOWN_RANK_DISTANCE
            scores = scores - _RANK_DISTANCE_WEIGHT * distances.mean(axis=1)
        return self.sales[indexes[np.argsort(-scores, kind="stable")[:count]]]

    def _get_sale_indexes(self, code: int) -> Ints:
        offsets = self.postings.offsets
        if not 0 <= code < len(offsets) - 1:
            return self.postings.rows[:0]
        return self.postings.rows[offsets[code] : offsets[code + 1]]


def _compute_idf(sale_counts: Ints, total_count: int) -> Floats:
    idf: Floats = np.log1p(total_count / np.maximum(sale_counts, 1))
    return idf
