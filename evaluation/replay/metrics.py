"""Every metric, as a ratio of two sums over requests, so that any of them can be bootstrapped."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from evaluation.replay.outcomes import HitFlag, RequestStats, ResultStats
from evaluation.replay.protocol import CUTOFFS, HEADLINE_CUTOFF, INTEREST_RANKS, MAX_CUTOFF
from recommender.core.statistics.recall import compute_recall
from recommender.core.structures.arrays import Array, Floats, Ints, Mask

_MS_PER_SECOND = 1000
_R_SCORE_HALF_LIVES = (20, 100)  # ranks


class Ratio(NamedTuple):
    """A metric's terms. Both arrays have shape (requests,)."""

    numerators: Array
    denominators: Array

    @property
    def value(self) -> float | None:
        """The ratio of the two sums, or None when the denominator is zero."""
        denominator = self.denominators.sum()
        return float(self.numerators.sum() / denominator) if denominator else None


def build_mean_ratio(values: Array, mask: Mask | None = None) -> Ratio:
    """Return the mean of `values` where `mask` is true; by default, of all of them."""
    mask = np.ones(len(values), bool) if mask is None else mask
    return Ratio(np.where(mask, values, 0.0), mask)


def compute_accuracy_metrics(
    requests: RequestStats, results: ResultStats
) -> Iterator[tuple[str, Ratio]]:
    """Yield each accuracy metric of one recommender's `results`, which align with `requests`."""
    for suffix, flag, relevant_counts in (
        ("", HitFlag.RELEVANT, requests.relevant_count),
        ("_new", HitFlag.NEW, requests.relevant_new_count),
    ):
        has_relevant = relevant_counts > 0
        for cutoff in CUTOFFS:
            hit_counts = _count_hits(results, flag, cutoff)
            shown_counts = np.minimum(results.list_length, cutoff)
            precision = hit_counts / np.maximum(1, shown_counts)
            f1 = 2 * hit_counts / np.maximum(1, shown_counts + relevant_counts)
            recall = compute_recall_ratio(results, flag, relevant_counts, cutoff)
            yield f"recall{suffix}@{cutoff}", recall
            yield f"precision{suffix}@{cutoff}", build_mean_ratio(precision, has_relevant)
            yield f"f1{suffix}@{cutoff}", build_mean_ratio(f1, has_relevant)
            yield f"f1_given_hit{suffix}@{cutoff}", build_mean_ratio(f1, hit_counts > 0)
    for cutoff in CUTOFFS:
        recall = compute_recall_ratio(results, HitFlag.COLD, requests.relevant_cold_count, cutoff)
        yield f"recall_untouched@{cutoff}", recall
        yield f"ndcg@{cutoff}", _compute_ndcg(requests, results, cutoff)
    for half_life in _R_SCORE_HALF_LIVES:
        discount = partial(_compute_half_life_discount, half_life=half_life)
        yield f"r{half_life}", _compute_rank_utility(requests, results, discount)
    yield "ndcg", _compute_rank_utility(requests, results, _compute_log_discount)


def compute_beyond_accuracy_metrics(
    requests: RequestStats, results: ResultStats, user_count: int
) -> dict[str, Ratio]:
    """Return coverage, diversity, novelty and timings. `user_count` is of the whole dataset."""
    has_diversity = ~np.isnan(results.diversity)
    novelty_bits = np.log2(1 + user_count) - results.mean_log_popularity
    prediction_seconds = results.total_seconds - results.aggregation_seconds
    return {
        "item_space_coverage": build_mean_ratio(results.candidate_count / requests.live_count),
        f"diversity@{HEADLINE_CUTOFF}": build_mean_ratio(results.diversity, has_diversity),
        f"novelty@{HEADLINE_CUTOFF}": build_mean_ratio(novelty_bits),
        f"seen_share@{HEADLINE_CUTOFF}": Ratio(
            results.seen_count, np.minimum(results.list_length, HEADLINE_CUTOFF)
        ),
        **_compute_interest_metrics(results.interest_counts),
        "fallback_share": build_mean_ratio(results.is_fallback),
        "aggregation_ms": build_mean_ratio(_MS_PER_SECOND * results.aggregation_seconds),
        "prediction_ms": build_mean_ratio(_MS_PER_SECOND * prediction_seconds),
        "total_ms": build_mean_ratio(_MS_PER_SECOND * results.total_seconds),
    }


def _compute_interest_metrics(interest_counts: Ints) -> dict[str, Ratio]:
    """`interest_counts` is that of `ResultStats`. An interest is covered by one unseen listing."""
    has_interest = interest_counts >= 0
    is_covered = interest_counts > 0
    covered_shares = is_covered.sum(axis=1) / np.maximum(1, has_interest.sum(axis=1))
    ratios = {"interest_coverage": build_mean_ratio(covered_shares, has_interest[:, 0])}
    for column, rank in enumerate(INTEREST_RANKS):
        for suffix, values in (("coverage", is_covered), ("listings", interest_counts)):
            ratio = build_mean_ratio(values[:, column], has_interest[:, column])
            ratios[f"interest_{rank}_{suffix}"] = ratio
    return {f"{name}@{HEADLINE_CUTOFF}": ratio for name, ratio in ratios.items()}


def compute_recall_ratio(
    results: ResultStats, flag: HitFlag, relevant_counts: Ints, cutoff: int = HEADLINE_CUTOFF
) -> Ratio:
    """Return the mean recall of hits with `flag`, over requests whose `relevant_counts` is > 0."""
    recalls = compute_recall(_find_hits(results, flag, cutoff), relevant_counts, cutoff)
    return build_mean_ratio(recalls, relevant_counts > 0)


def _find_hits(results: ResultStats, flag: HitFlag, cutoff: int) -> Mask:
    is_hit: Mask = (results.hit_flags[:, :cutoff] & int(flag)) > 0
    return is_hit


def _count_hits(results: ResultStats, flag: HitFlag, cutoff: int) -> Ints:
    hit_counts: Ints = np.count_nonzero(_find_hits(results, flag, cutoff), axis=1)
    return hit_counts


def _sum_gains(results: ResultStats, discounts: Floats) -> Floats:
    """Return each request's sum of `discounts` at the ranks of its hits."""
    request_indices, ranks = np.nonzero(results.hit_flags[:, : len(discounts)])
    gains = np.bincount(request_indices, weights=discounts[ranks], minlength=len(results))
    return gains.astype(np.float64)


def _compute_ndcg(requests: RequestStats, results: ResultStats, cutoff: int) -> Ratio:
    """Return standard NDCG at `cutoff`: discounted by log2(rank + 1), normalized per request."""
    discounts = 1 / np.log2(np.arange(cutoff) + 2)
    ideal_gains = np.cumsum(discounts)[np.minimum(requests.relevant_count, cutoff) - 1]
    return build_mean_ratio(_sum_gains(results, discounts) / ideal_gains)


def _compute_rank_utility(
    requests: RequestStats, results: ResultStats, compute_discount: Callable[[Ints], Floats]
) -> Ratio:
    """Return the thesis's equations 3.6 to 3.9, out of 100, with ranks counted from 1.

    A relevant listing that the list lacks takes the last rank in the live catalogue.
    """
    max_rank = int(requests.relevant_count.max(initial=MAX_CUTOFF))
    discounts = compute_discount(np.arange(1, max_rank + 1))
    unranked_counts = requests.relevant_count - _count_hits(results, HitFlag.RELEVANT, MAX_CUTOFF)
    ranked_gains = _sum_gains(results, discounts[:MAX_CUTOFF])
    unranked_gains = unranked_counts * compute_discount(requests.live_count)
    ideal_gains = np.cumsum(discounts)[requests.relevant_count - 1]
    return Ratio(100 * (ranked_gains + unranked_gains), ideal_gains)


def _compute_half_life_discount(ranks: Ints, half_life: int) -> Floats:
    discounts: Floats = np.exp2(-(ranks - 1) / (half_life - 1))
    return discounts


def _compute_log_discount(ranks: Ints) -> Floats:
    discounts: Floats = 1 / np.maximum(1, np.log2(ranks))
    return discounts
