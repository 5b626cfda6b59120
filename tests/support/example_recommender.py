"""The example of the guide "Adding a recommender": a first-order Markov chain over listings."""

import numpy as np

from recommender.core.context.ranking_builder import RankingBuilder
from recommender.core.context.reason_kind import ReasonKind
from recommender.core.context.request_context import RequestContext
from recommender.core.model.model import TrainedArrays
from recommender.core.recommenders.base import TrainableRecommender, TrainingContext
from recommender.core.structures.hashing import NO_KEY


class NextListingRecommender(TrainableRecommender):
    """Recommends the listings that users most often opened right after this user's latest one."""

    def train(self, context: TrainingContext) -> TrainedArrays:
        events = context.events[context.events.listing != NO_KEY]
        events = events[np.argsort(events.user, kind="stable")]
        is_same_user = events.user[:-1] == events.user[1:]
        pairs = np.column_stack([events.listing[:-1], events.listing[1:]])[is_same_user]
        pairs, counts = np.unique(pairs, axis=0, return_counts=True)
        order = np.argsort(-counts, kind="stable")
        # Store keys: a listing's row changes whenever the index is rebuilt.
        return {"from_keys": pairs[order, 0], "to_keys": pairs[order, 1], "counts": counts[order]}

    def rank(self, context: RequestContext, builder: RankingBuilder) -> None:
        listing_events = np.flatnonzero(context.event_rows >= 0)
        if not len(listing_events):
            return
        latest_event = int(listing_events[0])
        latest_key = context.index.content.key[context.event_rows[latest_event]]
        arrays = self.get_arrays(context)
        is_match = arrays["from_keys"] == latest_key
        rows = context.index.get_rows(arrays["to_keys"][is_match])  # -1 for an unknown key
        is_allowed = (rows >= 0) & context.allowed[rows]
        reason = context.build_similarity_reason(latest_event, ReasonKind.COVISIT, "Opened after")
        builder.add_rows(rows[is_allowed], arrays["counts"][is_match][is_allowed], reason)
