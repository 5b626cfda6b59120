"""The feature matrix of one set of candidates."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from recommender.core.recommenders.hybrid.hybrid_context import HybridContext
from recommender.core.structures.arrays import Floats, Ints, Keys, Mask
from recommender.core.structures.ragged_array import RaggedArray


@dataclass(frozen=True)
class FeatureLayout:
    """Which row of a feature matrix holds which feature."""

    feature_names: tuple[str, ...]
    feature_index: dict[str, int]  # row by feature name
    group_slices: dict[str, slice]  # rows by group name


def build_feature_layout(names_by_group: dict[str, tuple[str, ...]]) -> FeatureLayout:
    """Assign consecutive rows to the feature names of each group, in order."""
    feature_names: list[str] = []
    group_slices = {}
    for group_name, names in names_by_group.items():
        group_slices[group_name] = slice(len(feature_names), len(feature_names) + len(names))
        feature_names.extend(names)
    feature_index = {name: row for row, name in enumerate(feature_names)}
    return FeatureLayout(tuple(feature_names), feature_index, group_slices)


class CandidateColumns(NamedTuple):
    """Columns of the index, gathered at the candidates' rows."""

    rows: Ints
    keys: Keys
    chains: Ints  # the first row of each candidate's relist chain
    model_item_indices: Ints
    sellers: Ints
    categories: Ints
    locations: Ints
    titles: RaggedArray
    inverse_title_norms: Floats


class HistoryMatches(NamedTuple):
    """Where each candidate occurs in the user's history; -1 if it does not."""

    chain_groups: Ints  # in `UserAggregates.chains`
    listing_groups: Ints  # in `UserAggregates.listings`
    is_interacted: Mask
    most_similar_events: Ints  # by the text of the title or query


class FeatureMatrix:
    """`values` is float32 of shape (feature_count, candidate_count). NaN means unknown."""

    history_matches: HistoryMatches  # a by-product of the user-item kernel, which ranking reuses

    def __init__(self, context: HybridContext, rows: Ints, layout: FeatureLayout) -> None:
        self.context = context
        self.rows = rows
        self.layout = layout
        self.columns = _gather_candidate_columns(context, rows)
        self.values = np.empty((len(layout.feature_names), len(rows)), np.float32)

    def get_feature(self, name: str) -> Floats:
        """Return a view of the feature `name`, of shape (candidate_count,)."""
        values: Floats = self.values[self.layout.feature_index[name]]
        return values

    def set_feature(self, name: str, values: Floats) -> None:
        """Store `values`, of shape (candidate_count,), as the feature `name`."""
        self.values[self.layout.feature_index[name]] = values


def _gather_candidate_columns(context: HybridContext, rows: Ints) -> CandidateColumns:
    content = context.index.content
    chains = context.state.relist_chains.first_row.take(rows)
    return CandidateColumns(
        rows=rows,
        keys=content.key.take(rows),
        chains=chains,
        model_item_indices=context.state.row_mapping.item_index_by_chain.values.take(chains),
        sellers=content.seller.take(rows),
        categories=content.category.take(rows),
        locations=content.location.take(rows),
        titles=context.index.title_terms.row_terms.take_rows(rows),
        inverse_title_norms=content.inverse_norm.take(rows),
    )
