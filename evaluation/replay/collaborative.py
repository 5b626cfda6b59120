"""Untuned ALS and item-kNN from `implicit`. They score only listings seen in training."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_matrix

from recommender.core.data.dataset import Events
from recommender.core.structures.arrays import Floats, Ints, Keys
from recommender.core.structures.hashing import NO_KEY
from recommender.core.structures.key_map import MISSING, KeyMap

_FACTOR_COUNT = 64
_ALS_ALPHA = 10.0  # confidence weight of an observed interaction
_NEIGHBOUR_COUNT = 100


@dataclass(frozen=True)
class InteractionMatrix:
    keys: Keys  # the listing of each column
    matrix: Any  # binary CSR matrix of shape (users, listings)

    @classmethod
    def from_events(cls, events: Events) -> Self:
        has_listing = events.listing != NO_KEY
        keys, columns = np.unique(events.listing[has_listing], return_inverse=True)
        users, rows = np.unique(events.user[has_listing], return_inverse=True)
        ones = np.ones(len(rows), np.float32)
        event_counts = csr_matrix((ones, (rows, columns)), shape=(len(users), len(keys)))
        return cls(keys, event_counts.sign())


@dataclass(frozen=True)
class CollaborativeBaseline:
    keys: Keys  # the listing of each column of the training matrix

    @cached_property
    def _column_by_key(self) -> KeyMap:
        return KeyMap.from_arrays(self.keys, np.arange(len(self.keys)))

    def score_items(self, history_keys: Keys) -> tuple[Keys, Floats]:
        """Return listing keys and their scores for `history_keys`, which may postdate training."""
        columns = np.unique(self._column_by_key.get(history_keys))
        columns = columns[columns != MISSING]
        if not len(columns):
            return self.keys[:0], np.zeros(0)
        ones = np.ones(len(columns), np.float32)
        user_row = csr_matrix((ones, columns, [0, len(columns)]), shape=(1, len(self.keys)))
        return self._score_user_row(user_row)

    def _score_user_row(self, user_row: Any) -> tuple[Keys, Floats]:
        raise NotImplementedError


def _create_als_model(seed: int = 0) -> Any:
    from implicit.cpu.als import AlternatingLeastSquares

    return AlternatingLeastSquares(
        _FACTOR_COUNT, alpha=_ALS_ALPHA, num_threads=1, random_state=seed
    )


@dataclass(frozen=True)
class AlsBaseline(CollaborativeBaseline):
    item_factors: Floats  # shape (listings, _FACTOR_COUNT)

    @classmethod
    def fit(cls, interactions: InteractionMatrix, seed: int) -> Self:
        model = _create_als_model(seed)
        model.fit(interactions.matrix, show_progress=False)
        return cls(interactions.keys, model.item_factors)

    @cached_property
    def _model(self) -> Any:
        model = _create_als_model()
        model.item_factors = self.item_factors
        return model

    def _score_user_row(self, user_row: Any) -> tuple[Keys, Floats]:
        return self.keys, self.item_factors @ self._model.recalculate_user(0, user_row)


@dataclass(frozen=True)
class ItemKnnBaseline(CollaborativeBaseline):
    """Holds the item-item similarity matrix as the three arrays of the CSR format."""

    cosines: Floats
    columns: Ints
    offsets: Ints

    @classmethod
    def fit(cls, interactions: InteractionMatrix) -> Self:
        from implicit.nearest_neighbours import CosineRecommender
        from implicit.utils import ParameterWarning

        model = CosineRecommender(_NEIGHBOUR_COUNT, num_threads=1)
        # `fit` warns about a matrix conversion that it makes itself.
        with warnings.catch_warnings(action="ignore", category=ParameterWarning):
            model.fit(interactions.matrix, show_progress=False)
        similarity = model.similarity
        return cls(interactions.keys, similarity.data, similarity.indices, similarity.indptr)

    @cached_property
    def _similarity(self) -> Any:
        shape = (len(self.keys), len(self.keys))
        return csr_matrix((self.cosines, self.columns, self.offsets), shape=shape)

    def _score_user_row(self, user_row: Any) -> tuple[Keys, Floats]:
        scores = user_row @ self._similarity
        return self.keys[scores.indices], scores.data
