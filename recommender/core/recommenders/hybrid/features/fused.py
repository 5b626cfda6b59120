"""Two kernels that each compute five feature groups, since every call from Python has a cost.

To add a feature to one of these groups, add a field to the group's named tuple and pass its value
where the tuple is built. A new group does not need to be fused: see `FeatureGroup`.
"""

from dataclasses import dataclass

from recommender.core.recommenders.hybrid.features import item
from recommender.core.recommenders.hybrid.features.affinity import (
    AffinityFeatures,
    write_affinity_features,
)
from recommender.core.recommenders.hybrid.features.crosses import (
    CrossFeatures,
    write_cross_features,
)
from recommender.core.recommenders.hybrid.features.group import FeatureGroup
from recommender.core.recommenders.hybrid.features.kernel_inputs import (
    ItemInputs,
    UserItemInputs,
    build_item_inputs,
    build_user_item_inputs,
)
from recommender.core.recommenders.hybrid.features.matrix import (
    CandidateColumns,
    FeatureMatrix,
    HistoryMatches,
    build_feature_layout,
)
from recommender.core.recommenders.hybrid.features.price import PriceFeatures, write_price_features
from recommender.core.recommenders.hybrid.features.text_similarity import (
    TextSimilarityFeatures,
    write_text_similarity_features,
)
from recommender.core.recommenders.hybrid.features.user import UserFeatures, write_user_features
from recommender.core.recommenders.hybrid.features.user_item import (
    UserItemFeatures,
    write_user_item_features,
)
from recommender.core.recommenders.hybrid.term_profile import compute_title_cosines
from recommender.core.structures.arrays import Floats, Ints, Mask
from recommender.core.structures.compiled import jit_inline, kernel
from recommender.core.structures.grouped_sums import find_group_indexes


@dataclass
class UserItemKernelGroup(FeatureGroup):
    """One of the groups that compare the candidates with the user's history."""

    feature_names: tuple[str, ...]

    @staticmethod
    def compute_features(matrix: FeatureMatrix) -> None:
        inputs = build_user_item_inputs(matrix.context)
        matches = _compute_user_item_features(matrix.values, inputs, matrix.columns)
        matrix.history_matches = HistoryMatches(*matches)


@dataclass
class ItemKernelGroup(FeatureGroup):
    """One of the groups that do not depend on the user, or the crosses."""

    feature_names: tuple[str, ...]

    @staticmethod
    def compute_features(matrix: FeatureMatrix) -> None:
        _compute_item_features(matrix.values, build_item_inputs(matrix.context), matrix.columns)


# The first groups of the feature matrix, in order. Those that share a kernel share one call of it.
FUSED_GROUPS: dict[str, FeatureGroup] = {
    "user": UserItemKernelGroup(UserFeatures._fields),
    "user_item": UserItemKernelGroup(UserItemFeatures._fields),
    "affinity": UserItemKernelGroup(AffinityFeatures._fields),
    "price": UserItemKernelGroup(PriceFeatures._fields),
    "text_similarity": UserItemKernelGroup(TextSimilarityFeatures._fields),
    "popularity": ItemKernelGroup(item.PopularityFeatures._fields),
    "listing": ItemKernelGroup(item.ListingFeatures._fields),
    "basket": ItemKernelGroup(item.BasketFeatures._fields),
    "popularity_prior": ItemKernelGroup(item.PopularityPriorFeatures._fields),
    "crosses": ItemKernelGroup(CrossFeatures._fields),
}
_LAYOUT = build_feature_layout({name: group.feature_names for name, group in FUSED_GROUPS.items()})
FUSED_FEATURE_COUNT = len(_LAYOUT.feature_names)


def _get_row_range(group_name: str) -> tuple[int, int]:
    rows = _LAYOUT.group_slices[group_name]
    return rows.start, rows.stop


_USER = _get_row_range("user")
_USER_ITEM = _get_row_range("user_item")
_AFFINITY = _get_row_range("affinity")
_PRICE = _get_row_range("price")
_TEXT_SIMILARITY = _get_row_range("text_similarity")
_POPULARITY = _get_row_range("popularity")
_LISTING = _get_row_range("listing")
_BASKET = _get_row_range("basket")
_POPULARITY_PRIOR = _get_row_range("popularity_prior")
_CROSSES = _get_row_range("crosses")


@jit_inline
def _get_rows(values: Floats, row_range: tuple[int, int]) -> Floats:
    return values[row_range[0] : row_range[1]]


@kernel
def _compute_user_item_features(
    values: Floats, inputs: UserItemInputs, candidates: CandidateColumns
) -> tuple[Ints, Ints, Mask, Ints]:
    """Return the fields of HistoryMatches."""
    rows = candidates.rows
    chain_groups = find_group_indexes(inputs.chains.table, inputs.chains.codes, candidates.chains)
    listing_groups = find_group_indexes(inputs.listings.table, inputs.listings.codes, rows)
    category_groups = find_group_indexes(
        inputs.categories.table, inputs.categories.codes, candidates.categories
    )
    is_interacted = listing_groups >= 0
    write_user_features(_get_rows(values, _USER), inputs)
    write_user_item_features(
        _get_rows(values, _USER_ITEM), inputs, rows, chain_groups, is_interacted
    )
    write_affinity_features(_get_rows(values, _AFFINITY), inputs, candidates, category_groups)
    write_price_features(_get_rows(values, _PRICE), inputs, rows, category_groups)
    cosines = compute_title_cosines(
        inputs.term_profile, candidates.titles, candidates.inverse_title_norms, inputs.idf
    )
    most_similar_events = write_text_similarity_features(
        _get_rows(values, _TEXT_SIMILARITY), cosines, inputs.event_weights
    )
    return chain_groups, listing_groups, is_interacted, most_similar_events


@kernel
def _compute_item_features(
    values: Floats, inputs: ItemInputs, candidates: CandidateColumns
) -> None:
    item.write_popularity_features(_get_rows(values, _POPULARITY), inputs, candidates)
    item.write_listing_features(_get_rows(values, _LISTING), inputs, candidates.rows)
    item.write_basket_features(_get_rows(values, _BASKET), inputs, candidates.model_item_indices)
    item.write_popularity_prior_features(_get_rows(values, _POPULARITY_PRIOR), inputs, candidates)
    write_cross_features(
        _get_rows(values, _CROSSES),
        _get_rows(values, _USER),
        _get_rows(values, _USER_ITEM),
        _get_rows(values, _POPULARITY),
        _get_rows(values, _BASKET),
    )
