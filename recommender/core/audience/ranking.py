"""Ranks users for a listing, by their activity on similar listings. It needs no training."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Self

import numpy as np

from recommender.core.audience.listing_postings import ListingPostings
from recommender.core.audience.outbid_buyers import LoadTrades, find_missed_bids
from recommender.core.audience.similar_listings import (
    DECAY_SECONDS,
    SimilarListings,
    find_similar_listings,
)
from recommender.core.audience.user_postings import UserPostings
from recommender.core.context.ranking_request import Reason
from recommender.core.context.reason_kind import ReasonKind
from recommender.core.index.ticks import convert_from_ticks
from recommender.core.index.user_trust import WEIGHT_BY_CLASS, UserClass
from recommender.core.model.serving_state import ServingState
from recommender.core.structures.arrays import DAY, Floats, Ints, Keys, Mask, Times
from recommender.core.structures.hashing import mark_anonymous_keys
from recommender.core.structures.table import Table

# Of the four signals: similar titles, nearly equal titles, the seller and the category.
_SIGNAL_WEIGHTS = np.array([3.0, 3.0, 3.0, 1.0])
_SIGNAL_PRIOR = 5.0  # visits; keeps a signal with little evidence from counting in full
_IDLE_EXPONENT = 0.5
_MIN_SIMILAR_COSINE = 0.25  # for a reason that calls a listing similar
_OUTBID_BONUS = 1.0  # other scores are below 1


class Evidence(IntEnum):
    """The relation of a user's evidence listing to the seed."""

    OUTBID = 0
    LOST = 1
    SAME_LISTING = 2
    RELISTED = 3
    SIMILAR = 4
    SELLER = 5
    CATEGORY = 6


_REASONS = {
    Evidence.OUTBID: Reason(ReasonKind.SUBSTITUTE, "You were outbid on “{}”"),
    Evidence.LOST: Reason(ReasonKind.SUBSTITUTE, "You were outbid on “{}”, and lost it"),
    Evidence.SAME_LISTING: Reason(ReasonKind.REVISIT, "You showed interest in this"),
    Evidence.RELISTED: Reason(ReasonKind.RELISTED, "A relisting of “{}”"),
    Evidence.SIMILAR: Reason(ReasonKind.SIMILAR, "Like “{}”"),
    Evidence.SELLER: Reason(ReasonKind.SELLER, "From the seller of “{}”"),
    Evidence.CATEGORY: Reason(ReasonKind.CATEGORY, "Because you looked at “{}”"),
}


@dataclass(frozen=True)
class AudienceIndex:
    """The postings that only `rank_users` reads. `AudienceIndex()` is correct, but unbounded."""

    listings: ListingPostings = field(default_factory=ListingPostings)
    users: UserPostings = field(default_factory=UserPostings)

    @classmethod
    def build(cls, state: ServingState) -> Self:
        return cls(ListingPostings.build(state), UserPostings.build(state.activity.users))


@dataclass(frozen=True)
class RankedUsers(Table):
    """Each user has one evidence event: the one that their reason quotes."""

    user_keys: Keys
    scores: Floats
    evidence: Ints
    evidence_rows: Ints
    evidence_times: Times  # may be rounded down to a second

    def list_reasons(self) -> list[Reason]:
        return [
            _REASONS[evidence]._replace(subject_row=row)
            for evidence, row in zip(
                self.evidence.tolist(), self.evidence_rows.tolist(), strict=True
            )
        ]


def rank_users(
    state: ServingState, postings: AudienceIndex, seed: int, now: float, load_trades: LoadTrades
) -> RankedUsers:
    """Return the users with evidence for the row `seed`, best first, without the ineligible.

    The state knows no dismissals, erasures or merges: the caller applies those.
    """
    similar = find_similar_listings(state, postings.listings, seed, now)
    users = _score_visitors(state, postings.users, seed, similar, now)
    bids, is_live = find_missed_bids(state, seed, similar, now, load_trades)
    if len(bids):
        _, latest = np.unique(bids.user, return_index=True)
        bids = bids[latest]
        is_bidder = np.isin(users.user_keys, bids.user)
        score_by_user = dict(
            zip(users.user_keys[is_bidder].tolist(), users.scores[is_bidder].tolist(), strict=True)
        )
        scores = np.array([score_by_user.get(user, 0.0) for user in bids.user.tolist()])
        bidders = RankedUsers(
            user_keys=bids.user,
            scores=_OUTBID_BONUS + scores,
            evidence=np.where(is_live[latest], Evidence.OUTBID, Evidence.LOST),
            evidence_rows=state.index.get_rows(bids.listing),
            evidence_times=bids.time,
        )
        users = RankedUsers.concatenate([bidders, users[~is_bidder]])
    users = users[mark_eligible_users(state, seed, users.user_keys)]
    return users[np.lexsort((users.user_keys, -users.scores))]


def mark_eligible_users(state: ServingState, seed: int, user_keys: Keys) -> Mask:
    """Mark the `user_keys` that are neither the seller of the row `seed` nor crawlers."""
    is_crawler = state.activity.users.get_classes(user_keys) == UserClass.CRAWLER
    is_eligible: Mask = ~is_crawler & (user_keys != state.index.get_seller_keys(np.array([seed])))
    return is_eligible


def _score_visitors(
    state: ServingState, postings: UserPostings, seed: int, similar: SimilarListings, now: float
) -> RankedUsers:
    """Score each user by their share of each signal's decayed visits, and by their last activity.

    Shares make a signal weak where it is unspecific, as is the category on a site that has none.
    """
    trust = state.activity.users
    origin = state.activity.origin
    visits = postings.get_visits(trust, similar.rows)
    visits = visits[trust.columns.user_class[visits.users] != UserClass.CRAWLER]
    times = convert_from_ticks(visits.ticks, origin)
    decays = 1 / (1 + np.maximum(now - times, 0) / DECAY_SECONDS)
    # Anyone can get anonymous ids, which must not displace the users whom a message can reach.
    is_anonymous = mark_anonymous_keys(trust.encoder.keys.values[visits.users])
    decays[is_anonymous] *= WEIGHT_BY_CLASS[UserClass.FRESH]
    signals = np.stack(
        [similar.cosines**2, similar.cosines**6, similar.has_same_seller, similar.category_weights]
    )
    totals = signals @ np.bincount(visits.listings, decays, len(similar))
    listing_weights = _SIGNAL_WEIGHTS / _SIGNAL_WEIGHTS.sum() / (totals + _SIGNAL_PRIOR) @ signals
    weights = listing_weights[visits.listings] * decays

    codes, groups = np.unique(visits.users, return_inverse=True)
    idle_seconds = np.maximum(now - convert_from_ticks(trust.columns.last_tick[codes], origin), 0)
    scores = np.bincount(groups, weights, len(codes)) / (1 + idle_seconds / DAY) ** _IDLE_EXPONENT
    max_weights = np.zeros(len(codes))
    np.maximum.at(max_weights, groups, weights)
    best_visits = np.flatnonzero(weights == max_weights[groups])
    evidence_visits = np.empty(len(codes), np.int64)
    evidence_visits[groups[best_visits]] = best_visits
    listings = visits.listings[evidence_visits]
    return RankedUsers(
        user_keys=trust.encoder.keys.values[codes],
        scores=scores,
        evidence=_classify_listings(state, seed, similar)[listings],
        evidence_rows=similar.rows[listings],
        evidence_times=times[evidence_visits],
    )


def _classify_listings(state: ServingState, seed: int, similar: SimilarListings) -> Ints:
    keys = state.index.content.key
    chains = state.relist_chains.first_row
    condition_by_evidence = {
        Evidence.SAME_LISTING: keys[similar.rows] == keys[seed],
        Evidence.RELISTED: chains[similar.rows] == chains[seed],
        Evidence.SIMILAR: similar.cosines >= _MIN_SIMILAR_COSINE,
        Evidence.SELLER: similar.has_same_seller,
        Evidence.CATEGORY: similar.category_weights > 0,
    }
    evidence: Ints = np.select(
        list(condition_by_evidence.values()), list(condition_by_evidence), Evidence.SIMILAR
    )
    return evidence
