"""Chooses the reason for each recommendation: the most personal one that applies."""

from functools import cached_property

from recommender.core.context.photo_search import LOOKALIKE_COSINE, compare_photos
from recommender.core.context.ranking_request import Reason
from recommender.core.context.reason_kind import ReasonKind
from recommender.core.recommenders.covisitation import build_covisit_reason
from recommender.core.recommenders.hybrid.features.registry import get_feature_row
from recommender.core.recommenders.hybrid.ranking.indirect_adjustments import explain_indirect_match
from recommender.core.recommenders.hybrid.ranking.scoring import ScoredCandidates
from recommender.core.recommenders.hybrid.ranking.slot_quotas import NEW_LISTING_MAX_AGE
from recommender.core.recommenders.latent_factors import TASTE_REASON
from recommender.core.recommenders.non_personalized import AVAILABLE_REASON, POPULAR_REASON
from recommender.core.structures.arrays import DAY, Ints

_MIN_TEXT_SIMILARITY = 0.3
_MIN_COVISIT_SCORE = 0.15
_MIN_LATENT_SIMILARITY = 0.4
_MIN_EASE_SCORE = 0.02
_MIN_POPULARITY = 2.0

_SECONDS_UNTIL_END = get_feature_row("seconds_until_end")
_MAX_TEXT_SIMILARITY = get_feature_row("max_text_similarity")
_MAX_PHOTO_SIMILARITY = get_feature_row("max_photo_similarity")
_COVISIT_RECENT = get_feature_row("covisit_score_recent")
_COVISIT_90D = get_feature_row("covisit_score_90d")
_SELLER_AFFINITY = get_feature_row("seller_affinity_90d")
_CATEGORY_AFFINITY = get_feature_row("category_affinity_90d")
_LATENT_RECENT = get_feature_row("latent_similarity_recent")
_LATENT_90D = get_feature_row("latent_similarity_90d")
_EASE_SCORE = get_feature_row("ease_score")
_POPULARITY_1D = get_feature_row("chain_popularity_1d")
_LISTING_AGE = get_feature_row("listing_age")

_OUTBID_REASON = Reason(ReasonKind.OUTBID, "You were outbid on this")
FOLLOWED_ENDING_REASON = Reason(ReasonKind.ENDING, "You follow this, and it ends soon")
_NEWEST_REASON = Reason(ReasonKind.NEWEST, "Newly listed")


def explain_candidates(scored: ScoredCandidates, selection: Ints) -> list[Reason]:
    """Return a reason for each candidate index in `selection`."""
    return list(map(_Explainer(scored).explain_candidate, selection.tolist()))


class _Explainer:
    def __init__(self, scored: ScoredCandidates) -> None:
        self._signals = scored.signals
        self._columns = scored.matrix.columns
        self._matches = scored.matrix.history_matches
        self._get_value = scored.matrix.values.item  # takes a feature row and a candidate index
        self._context = scored.matrix.context
        self._request = self._context.request
        self._aggregates = self._context.aggregates
        self._outbid_rows = self._request.event_rows[self._context.bid_status.outbid].tolist()

    @cached_property
    def _history_sellers(self) -> list[int]:
        sellers: list[int] = self._aggregates.sellers.codes.tolist()
        return sellers

    def explain_candidate(self, candidate: int) -> Reason:
        return (
            self._explain_by_interaction(candidate)
            or self._explain_by_auction(candidate)
            or self._explain_by_similarity(candidate)
            or self._explain_by_affinity(candidate)
            or self._explain_without_history(candidate)
        )

    def _explain_by_interaction(self, candidate: int) -> Reason | None:
        chain_group = self._matches.chain_groups.item(candidate)
        if chain_group < 0:
            return None
        row = self._columns.rows.item(candidate)
        listing_group = self._matches.listing_groups.item(candidate)
        if listing_group < 0:
            return self._explain_relisting(candidate, row, chain_group)
        if row in self._outbid_rows:
            return _OUTBID_REASON
        is_followed = self._signals.is_followed.item(candidate)
        if is_followed and self._get_value(_SECONDS_UNTIL_END, candidate) < DAY:
            return FOLLOWED_ENDING_REASON
        event = self._aggregates.listings.first_source.item(listing_group)
        return self._request.get_revisit_reason(event)

    def _explain_relisting(self, candidate: int, row: int, chain_group: int) -> Reason:
        """Call it a relisting only if the seller is known and the title has the same terms."""
        event = self._aggregates.chains.first_source.item(chain_group)
        titles = self._context.index.title_terms.row_terms
        terms = set(titles.get_row(row).tolist())
        earlier_terms = set(titles.get_row(self._request.event_rows[event]).tolist())
        if self._columns.sellers[candidate] >= 0 and terms == earlier_terms:
            return self._request.build_similarity_reason(
                event, ReasonKind.RELISTED, "A relisting of"
            )
        return self._request.build_similarity_reason(event)

    def _explain_by_auction(self, candidate: int) -> Reason | None:
        missed_row = self._signals.substituted_row.item(candidate)
        if missed_row >= 0:
            outcome = "were outbid on" if missed_row in self._outbid_rows else "lost"
            return Reason(ReasonKind.SUBSTITUTE, f"You {outcome} “{{}}”", subject_row=missed_row)
        if self._signals.is_post_purchase.item(candidate):
            won_row = self._request.event_rows.item(self._context.won_lot_events[0])
            template = "To go with the “{}” you won"
            return Reason(ReasonKind.SEQUEL, template, subject_row=won_row)
        return None

    def _explain_by_similarity(self, candidate: int) -> Reason | None:
        get_value = self._get_value
        if get_value(_MAX_TEXT_SIMILARITY, candidate) >= _MIN_TEXT_SIMILARITY:
            event = self._matches.most_similar_events.item(candidate)
            return self._request.build_similarity_reason(event)
        if match := self._context.indirect_matches.get(self._columns.rows.item(candidate)):
            return explain_indirect_match(self._context, match)
        if get_value(_MAX_PHOTO_SIMILARITY, candidate) >= LOOKALIKE_COSINE:
            vectors, events = self._context.recent_photos
            rows = self._columns.rows[candidate : candidate + 1]
            event = events.item(compare_photos(self._context.index, vectors, rows).argmax())
            return self._request.build_similarity_reason(event, prefix="Looks like")
        covisit_score = get_value(_COVISIT_RECENT, candidate) + get_value(_COVISIT_90D, candidate)
        if covisit_score > _MIN_COVISIT_SCORE:
            model_items = self._columns.model_item_indices[candidate : candidate + 1]
            group = self._aggregates.covisit_scores.find_groups(model_items)[0]
            event = self._aggregates.get_covisit_seed_event(group)
            return build_covisit_reason(self._request, event)
        return None

    def _explain_by_affinity(self, candidate: int) -> Reason | None:
        get_value = self._get_value
        if get_value(_SELLER_AFFINITY, candidate) > 0:
            group = self._history_sellers.index(self._columns.sellers.item(candidate))
            event = self._aggregates.sellers.first_source.item(group)
            return self._request.build_similarity_reason(
                event, ReasonKind.SELLER, "From the seller of"
            )
        if get_value(_CATEGORY_AFFINITY, candidate) > 0:
            category = self._columns.categories.item(candidate)
            if category_name := self._context.index.taxonomy.get_name(category):
                return Reason(ReasonKind.CATEGORY, "From {}, which you browsed", category_name)
        similarity = max(get_value(_LATENT_RECENT, candidate), get_value(_LATENT_90D, candidate))
        ease_score = get_value(_EASE_SCORE, candidate)
        if similarity >= _MIN_LATENT_SIMILARITY or ease_score >= _MIN_EASE_SCORE:
            return TASTE_REASON
        return None

    def _explain_without_history(self, candidate: int) -> Reason:
        if self._get_value(_POPULARITY_1D, candidate) >= _MIN_POPULARITY:
            return POPULAR_REASON
        if self._get_value(_LISTING_AGE, candidate) < NEW_LISTING_MAX_AGE:
            return _NEWEST_REASON
        return AVAILABLE_REASON
