"""Replays a site's recent sessions into training examples for the ranker."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from recommender.core.context.ranking_request import RankingRequest
from recommender.core.context.request_context import RequestContext
from recommender.core.data.replay_requests import ReplayRequest
from recommender.core.index.filters import exclude_keys
from recommender.core.index.listing_index import ListingIndex
from recommender.core.index.seller_limit import PAGE_SIZE
from recommender.core.recommenders.hybrid.candidates.generation import (
    generate_candidates,
    merge_candidates,
)
from recommender.core.recommenders.hybrid.candidates.registry import CANDIDATE_GENERATORS
from recommender.core.recommenders.hybrid.features.registry import FEATURE_GROUPS
from recommender.core.recommenders.hybrid.hybrid_context import HybridContext
from recommender.core.structures.arrays import Array, Floats, Ints, Mask
from recommender.core.structures.grouped_sums import deduplicate_codes, sum_by_code
from recommender.core.training.replayer import ReplayCase, Replayer
from recommender.core.training.user_sampling import UserSampler

BFLOAT16_SHIFT = 16
_REQUESTS_PER_DISCOVERY = 4


@dataclass(frozen=True)
class RankingExample:
    """The candidates of one request, labelled by whether the user then interacted with them."""

    # (feature_count, candidate_count), truncated to bfloat16: precise enough, in half the memory
    features_bf16: Array
    labels: Mask
    relevant_count: int  # includes relevant listings that no generator retrieved
    generator_bits: Ints  # by candidate: one bit for each generator that retrieved it
    excludes_seen: bool = False  # whether the request excluded the listings in its history

    @classmethod
    def from_features(
        cls,
        features: Floats,
        masks_by_generator: dict[str, Mask],
        labels: Mask,
        relevant_count: int,
    ) -> Self:
        """`features` is float32. `masks_by_generator` marks the candidates of each generator."""
        bit_by_name = CANDIDATE_GENERATORS.bit_by_name
        generator_bits = np.zeros(len(labels), np.min_scalar_type(sum(bit_by_name.values())))
        for name, mask in masks_by_generator.items():
            generator_bits |= mask * generator_bits.dtype.type(bit_by_name[name])
        features_bf16 = (features.view(np.uint32) >> BFLOAT16_SHIFT).astype(np.uint16)
        return cls(features_bf16, labels, relevant_count, generator_bits)

    def decode_features(self, selection: CandidateSelection) -> Floats:
        """Return the float32 features of all candidates, with those that `selection` masks NaN."""
        bits = np.left_shift(self.features_bf16, BFLOAT16_SHIFT, dtype=np.uint32)
        features: Floats = bits.view(np.float32)
        features[selection.is_masked] = np.nan
        return features


class CandidateSelection(NamedTuple):
    """The part of each example that a subset of the candidate generators would have produced."""

    generator_bits: int
    is_masked: Mask  # by feature: whether it is replaced with NaN

    @classmethod
    def from_names(
        cls, generator_names: Collection[str], masked_groups: Collection[str] = ()
    ) -> Self:
        """Mask the feature groups in `masked_groups`, and those that need another generator."""
        layout = FEATURE_GROUPS.layout
        is_masked = np.zeros(len(layout.feature_names), bool)
        for group, required_generator in FEATURE_GROUPS.required_generators.items():
            is_masked[layout.group_slices[group]] = required_generator not in generator_names
        for group in masked_groups:
            is_masked[layout.group_slices[group]] = True
        generator_bits = sum(map(CANDIDATE_GENERATORS.bit_by_name.__getitem__, generator_names))
        return cls(generator_bits, is_masked)

    def match_candidates(self, example: RankingExample) -> Mask:
        """Mark the candidates of `example` that one of the selected generators retrieved."""
        return (example.generator_bits & self.generator_bits).astype(bool)


def generate_examples(
    replayer: Replayer, requests: Iterable[ReplayRequest]
) -> Iterator[RankingExample]:
    """Yield an example for each of `requests`, sorted by time, that has a live relevant listing.

    Where revisits could fill the page, some requests exclude them. They would otherwise decide the
    weights and the generators with which shelves and `exclude_seen` rank new listings.
    """
    sampler = UserSampler(replayer.engine.state)
    cases = replayer.iter_cases(requests, PAGE_SIZE, include_cold_start=True)
    for index, case in enumerate(cases, 1):
        request = case.request
        if not sampler.is_request_sampled(replayer.engine.state, request.user, case.relevant_rows):
            continue
        # The choice ignores the labels, so that the other examples remain an unbiased sample.
        excludes_seen = index % _REQUESTS_PER_DISCOVERY == 0 and _has_page_of_revisits(
            replayer.engine.state.index, request
        )
        if example := _build_example(replayer, _exclude_seen(case) if excludes_seen else case):
            yield replace(example, excludes_seen=excludes_seen)


def _has_page_of_revisits(index: ListingIndex, request: RankingRequest) -> bool:
    rows = deduplicate_codes(index.get_rows(request.history.listing))
    return bool(np.count_nonzero(index.get_live_mask(request.now)[rows]) >= PAGE_SIZE)


def _exclude_seen(case: ReplayCase) -> ReplayCase:
    request = case.request
    request = replace(request, filter=exclude_keys(request.filter, request.history.listing))
    return case._replace(request=request, relevant_rows=case.new_relevant_rows)


def _build_example(replayer: Replayer, case: ReplayCase) -> RankingExample | None:
    if not len(case.relevant_rows):
        return None
    engine = replayer.engine
    context = HybridContext(RequestContext(engine.state, engine.parameters, case.request))
    rows_by_generator = generate_candidates(context)
    rows = merge_candidates(rows_by_generator)
    if not len(rows):  # the user sells every live listing
        return None
    row_lookup = sum_by_code(rows, np.empty((len(rows), 0), np.float32))

    def build_mask(member_rows: Ints) -> Mask:
        mask = np.zeros(len(rows) + 1, bool)  # the last element absorbs index -1
        mask[row_lookup.find_groups(member_rows)] = True
        return mask[:-1]

    labels = build_mask(case.relevant_rows)
    if not labels.any():  # no ranking of these candidates has a hit, so none is kept
        no_features = np.empty((len(FEATURE_GROUPS.layout.feature_names), 0), np.float32)
        return RankingExample.from_features(no_features, {}, labels[:0], len(case.relevant_rows))
    return RankingExample.from_features(
        FEATURE_GROUPS.compute_matrix(context, rows).values,
        {name: build_mask(member_rows) for name, member_rows in rows_by_generator.items()},
        labels,
        len(case.relevant_rows),
    )
