"""The stages of a `related` request: build the seed's profile, retrieve, score, limit, explain."""

from dataclasses import dataclass

import numpy as np

from recommender.core.context.ranking_request import Ranking
from recommender.core.data import names
from recommender.core.data.dataset import Listings
from recommender.core.data.names import RelatedKind
from recommender.core.index.filters import NO_FILTER, ItemFilter, compute_allowed_mask
from recommender.core.index.seller_limit import select_within_limits
from recommender.core.model.collaborative_model import CollaborativeModel
from recommender.core.model.serving_state import ServingState
from recommender.core.related.candidates import generate_candidates
from recommender.core.related.explanations import explain_rows
from recommender.core.related.profile import SeedProfile
from recommender.core.related.scoring import compute_features, compute_scores
from recommender.core.related.seed import RelatedSeed
from recommender.core.structures.arrays import Floats, Ints, Mask
from recommender.core.structures.hashing import NO_KEY

_UNTRAINED_MODEL = CollaborativeModel()
_MAX_RETRIEVAL_ROUNDS = 4


@dataclass(frozen=True)
class RelatedRequest:
    seed: Listings | int  # exactly one listing, or a row of the index
    kind: RelatedKind
    now: float  # Unix seconds
    n: int = 10
    filter: ItemFilter = NO_FILTER
    user: int = NO_KEY  # whose own listings are omitted
    seller_share: float = 1.0


def rank_related(
    state: ServingState, request: RelatedRequest, recommender: str = names.DEFAULT_RELATED
) -> Ranking:
    """Return up to `request.n` listings for the seed, scored by their log-odds.

    `recommender` is one of `names.RELATED`. If nothing was learned, `names.UNTRAINED_RELATED`
    answers, with titles, the taxonomy and popularity alone.
    """
    model = state.model.collaborative
    if recommender == names.UNTRAINED_RELATED or not _is_trained(model, request.kind):
        recommender = names.UNTRAINED_RELATED
        model = _UNTRAINED_MODEL
    now = request.now
    seed = RelatedSeed.build(state, request.seed)
    profile = SeedProfile.build(seed, request.kind, model, now)

    def select_rows(allowed: Mask, count: int) -> tuple[Ints, Floats]:
        rows = _retrieve_eligible_rows(profile, allowed, now, count)
        scores = compute_scores(compute_features(profile, rows, now), request.kind)
        order = np.lexsort((state.index.content.key[rows], -scores))[:count]
        return rows[order], scores[order]

    allowed = compute_allowed_mask(state.index, request.filter, now, request.user)
    rows, scores = select_within_limits(
        state.index, select_rows, allowed, request.n, request.seller_share
    )
    return Ranking(recommender, rows, scores, explain_rows(profile, rows, now))


def _is_trained(model: CollaborativeModel, kind: RelatedKind) -> bool:
    has_post_purchase_data = bool(model.purchase_patterns.complement_keys.any())
    return kind in model.associations or (
        kind == RelatedKind.COMPLEMENTS and has_post_purchase_data
    )


def _retrieve_eligible_rows(profile: SeedProfile, allowed: Mask, now: float, count: int) -> Ints:
    """Retrieve again, more deeply, while substitutes and duplicates leave fewer than `count`."""
    depth = count
    for _ in range(_MAX_RETRIEVAL_ROUNDS):
        rows = generate_candidates(profile, allowed, now, depth)
        eligible_rows = rows[profile.seed.mark_eligible(rows, profile.kind)]
        if len(eligible_rows) >= count or len(rows) < depth:
            break
        depth = 4 * len(rows)
    return eligible_rows
