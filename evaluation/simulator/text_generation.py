"""Generates titles and attributes for lots, and queries and filters for searches."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.random import Generator

from evaluation.simulator.actions import SearchFilter
from evaluation.simulator.lot_groups import GroupKind
from evaluation.simulator.lots import Lots
from evaluation.simulator.product_catalog import NO_WORD
from evaluation.simulator.sampling import draw_bernoulli
from recommender.core.structures.arrays import Array, Ints

TYPO_SHARE = 0.07  # of queries
OMITTED_NOUN_SHARE = 0.6  # of queries for a model that has a name or a number
# Permutations of: brand, name, number, style, noun, first variant, second variant, remark.
_TITLE_TEMPLATES = np.array(
    [[0, 1, 2, 3, 4, 5, 6, 7], [0, 1, 3, 4, 2, 6, 5, 7], [3, 4, 0, 1, 2, 5, 6, 7]]
)


class _ModelWords(NamedTuple):
    brand: Ints
    name: Ints
    number: Ints
    style: Ints
    noun: Ints


def concatenate_strings(*parts: Any) -> Any:
    """Concatenate Arrow string arrays and scalars element-wise. A null part gives null."""
    return pc.binary_join_element_wise(*parts, "")


class TextGenerator:
    """Each public method returns an Arrow string array that is parallel to its argument."""

    def __init__(self, lots: Lots, rng: Generator) -> None:
        self._lots = lots
        self._rng = rng
        self.words = pa.array(lots.catalog.words)
        self._attribute_names = [pa.array(names) for names in lots.catalog.attribute_names.T]

    def generate_titles(self, lot_ids: Ints) -> Any:
        lots = self._lots
        variants = np.where(lots.is_variant_in_title[lot_ids], lots.variants[lot_ids], NO_WORD)
        words = np.column_stack([*self._get_model_words(lot_ids), variants, lots.remark[lot_ids]])
        templates = _TITLE_TEMPLATES[lots.sellers.title_template[lots.seller[lot_ids]]]
        return self._join_words(np.take_along_axis(words, templates, axis=1))

    def generate_attributes(self, lot_ids: Ints) -> Any:
        """Return JSON objects with the brand, the style and both variants."""
        products = self._lots.product[lot_ids]
        model_words = self._get_model_words(lot_ids)
        value_columns = [model_words.style, *self._lots.variants[lot_ids].T]
        parts = ['{"brand":"', self.words.take(model_words.brand)]
        for names, values in zip(self._attribute_names, value_columns, strict=True):
            parts += ['","', names.take(products), '":"', self.words.take(values)]
        return concatenate_strings(*parts, '"}')

    def generate_queries(self, searches: Array) -> Any:
        kinds = searches["group_kind"]
        brand, name, number, style, noun = self._get_model_words(searches["lot"])
        is_model = kinds == GroupKind.MODEL
        is_theme = kinds == GroupKind.THEME
        is_unnamed = (name == NO_WORD) & (number == NO_WORD)
        omits_noun = is_model & ~is_unnamed
        omits_noun &= draw_bernoulli(self._rng, OMITTED_NOUN_SHARE, len(kinds))
        columns = [  # multiplying by False gives NO_WORD
            brand * (is_model | (kinds == GroupKind.BRAND)),
            name * is_model,
            number * is_model,
            style * ((kinds == GroupKind.STYLE) | is_theme | (is_model & is_unnamed)),
            noun * (~is_theme & ~omits_noun),
        ]
        queries = pc.utf8_lower(self._join_words(np.column_stack(columns)))
        has_typo = pa.array(draw_bernoulli(self._rng, TYPO_SHARE, len(kinds)))
        misspelled = [self._insert_typo(query) for query in queries.filter(has_typo).to_pylist()]
        return pc.replace_with_mask(queries, has_typo, pa.array(misspelled, pa.string()))

    def generate_filters(self, searches: Array) -> Any:
        """Return JSON objects, or null for a search without a filter."""
        lots = self._lots
        lot_ids = searches["lot"]
        is_variant = searches["filter"] == SearchFilter.VARIANT
        variant_names = self._attribute_names[1].take(lots.product[lot_ids])
        names = pc.if_else(is_variant, variant_names, "condition")
        values = np.where(is_variant, lots.variants[lot_ids, 0], lots.condition[lot_ids])
        values = np.where(searches["filter"] == SearchFilter.NONE, NO_WORD, values)
        return concatenate_strings('{"', names, '":"', self.words.take(values), '"}')

    def _get_model_words(self, lot_ids: Ints) -> _ModelWords:
        models = self._lots.models
        model_ids = self._lots.model[lot_ids]
        return _ModelWords(
            brand=models.brand[model_ids],
            name=models.name[model_ids],
            number=models.number[model_ids],
            style=models.style[model_ids],
            noun=self._lots.catalog.noun[models.product[model_ids]],
        )

    def _join_words(self, word_codes: Ints) -> Any:
        """Join each row of the matrix `word_codes` with spaces, skipping NO_WORD."""
        columns = (self.words.take(column) for column in word_codes.T)
        return pc.binary_join_element_wise(*columns, " ", null_handling="skip")

    def _insert_typo(self, query: str) -> str:
        """Delete, double or transpose one character of `query`, other than the first."""
        position = int(self._rng.integers(1, len(query)))
        prefix = query[:position]
        character = query[position]
        suffix = query[position + 1 :]
        edits = (
            prefix + suffix,
            prefix + character * 2 + suffix,
            prefix + suffix[:1] + character + suffix[1:],
        )
        return edits[self._rng.integers(len(edits))].strip()
