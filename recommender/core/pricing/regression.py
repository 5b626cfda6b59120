"""A sparse linear model of the log price. A token's effect may vary with numeric attributes."""

from dataclasses import dataclass

import numpy as np

from recommender.core.index.descriptions import DescriptionIndex
from recommender.core.pricing.features import Entries, PriceFeatures
from recommender.core.structures.arrays import Floats, Ints, Keys, Mask
from recommender.core.structures.hashing import combine_hashes, hash_id
from recommender.core.structures.key_map import MISSING, KeyMap
from recommender.core.structures.table import Table

INTERACTING_ATTRIBUTE_COUNT = 3  # the most frequent numeric attributes, which get token slopes
_SLOPE_SCALE = 1.5
_SPLINE_LEVELS = ((4, 2.0), (24, 1.0))  # (interval count, token value), coarse and fine
_TIME_KEY = hash_id("\ttime")
_MIN_KNOWN_SHARE = 0.34  # of a title's terms, unless its category has sales
_DESCRIPTION_BATCH_COUNT = 32


@dataclass(frozen=True)
class NumericAttribute:
    """Maps the values of an attribute to their percentile ranks among the sales."""

    key: int
    values: Floats  # ascending
    ranks: Floats  # from 0 to 1


@dataclass(frozen=True)
class NumberEncoder:
    """Encodes numeric attributes and the time of sale, by their ranks."""

    attributes: list[NumericAttribute]  # most frequent first
    time_interval_count: int

    def compute_ranks(self, features: PriceFeatures) -> Floats:
        """Return shape (listing count, attribute count), with NaN for an absent attribute."""
        ranks = np.full((len(features), len(self.attributes)), np.nan, np.float32)
        for column, attribute in enumerate(self.attributes):
            numbers = features.numbers[features.numbers.key == attribute.key]
            ranks[numbers.row, column] = np.interp(numbers.value, attribute.values, attribute.ranks)
        return ranks

    def encode_features(
        self, features: PriceFeatures, time_ranks: Floats
    ) -> tuple[Entries, Floats]:
        """Return the tokens with linear spline bases added, and each listing's multipliers.

        A token has one weight for each multiplier: a constant, the time and some attributes.
        """
        ranks = self.compute_ranks(features)
        time_levels = ((self.time_interval_count, 1.0),)
        tokens = [features.tokens, *_build_splines(_TIME_KEY, time_ranks, time_levels)]
        for attribute, column in zip(self.attributes, ranks.T, strict=True):
            tokens += _build_splines(attribute.key, column, _SPLINE_LEVELS)
        centered = np.column_stack([time_ranks, ranks[:, :INTERACTING_ATTRIBUTE_COUNT]]) - 0.5
        slopes = _SLOPE_SCALE * np.where(np.isnan(centered), 0, centered)
        multipliers = np.column_stack([np.ones(len(features)), slopes]).astype(np.float32)
        return Entries.concatenate(tokens), multipliers


def _build_splines(key: int, ranks: Floats, levels: tuple[tuple[int, float], ...]) -> list[Entries]:
    """For each level, return the two basis functions that are not zero at each of `ranks`."""
    rows = np.flatnonzero(~np.isnan(ranks))
    splines = []
    for interval_count, value in levels if len(rows) else ():
        positions = ranks[rows] * interval_count
        knots = np.minimum(positions.astype(np.int64), interval_count - 1)
        fractions = (positions - knots).astype(np.float32)
        knot_keys = combine_hashes(np.arange(interval_count + 1), key ^ interval_count)
        splines.append(Entries(rows, knot_keys[knots], value * (1 - fractions)))
        splines.append(Entries(rows, knot_keys[knots + 1], value * fractions))
    return splines


@dataclass(frozen=True)
class Predictions(Table):
    log_price: Floats
    known_share: Floats  # of the title's terms, those that a sale had
    rarity: Floats  # mean of 1 / sqrt(1 + sale count) over the title's terms
    has_similar_sales: Mask


@dataclass(frozen=True)
class DescriptionEffects:
    """The additive effect of description terms on the log price."""

    codes: KeyMap
    weights: Floats  # by code, and then a 0 for MISSING

    def compute_effects(self, terms: Entries, listing_count: int) -> Floats:
        weights = self.weights[self.codes.get(terms.key)]
        return np.bincount(terms.row, weights, listing_count)

    def compute_row_effects(self, descriptions: DescriptionIndex, row_count: int) -> Floats:
        """Return the effect for each row of the index that has `descriptions`."""
        weights = self.weights[self.codes.get(descriptions.encoder.keys.values)]
        effects = np.zeros(row_count, np.float32)
        for codes in np.array_split(np.flatnonzero(weights), _DESCRIPTION_BATCH_COUNT):
            for postings in descriptions.segments:
                repeated_weights = np.repeat(weights[codes], postings.count_rows(codes))
                np.add.at(effects, postings.get_rows(codes), repeated_weights)
        return effects


@dataclass(frozen=True)
class PriceRegression:
    encoder: NumberEncoder
    token_codes: KeyMap
    # By token code, and then zeros for MISSING
    sale_counts: Ints
    weights: Floats  # a column for each multiplier
    intercept: float
    descriptions: DescriptionEffects

    def predict(self, features: PriceFeatures, description_effects: Floats) -> Predictions:
        """Predict at the price level of the latest sales."""
        count = len(features)
        tokens, multipliers = self.encoder.encode_features(features, np.ones(count))
        weights = self.weights.take(self.token_codes.get(tokens.key), axis=0)
        effects = np.einsum("ij,ij->i", weights, multipliers.take(tokens.row, axis=0))
        log_price = self.intercept + np.bincount(tokens.row, effects * tokens.value, count)

        terms = features.title_terms
        term_counts = self._count_sales(terms.key)
        total_importance = np.bincount(terms.row, terms.value, count)
        total_importance[total_importance == 0] = 1

        def compute_title_means(values: Floats | Mask) -> Floats:
            return np.bincount(terms.row, terms.value * values, count) / total_importance

        known_share = compute_title_means(term_counts > 0)
        has_category = self.token_codes.get(features.category) != MISSING
        return Predictions(
            log_price=log_price + description_effects,
            known_share=known_share,
            rarity=compute_title_means(1 / np.sqrt(1 + term_counts)),
            has_similar_sales=known_share > np.where(has_category, 0, _MIN_KNOWN_SHARE),
        )

    def _count_sales(self, keys: Keys) -> Ints:
        return self.sale_counts[self.token_codes.get(keys)]
