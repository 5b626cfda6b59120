"""The context of one ranking request: its history and filter, resolved against the index."""

from functools import cached_property
from math import ceil

from recommender.core.context.ranking_request import RankingRequest, Reason
from recommender.core.context.reason_kind import ReasonKind
from recommender.core.data.dataset import EventType
from recommender.core.data.parameters import Parameters
from recommender.core.index.filters import compute_allowed_mask
from recommender.core.index.seller_limit import compute_unpersonalized_share
from recommender.core.index.taxonomy import UNCATEGORIZED
from recommender.core.model.serving_state import ServingState
from recommender.core.query.encoding import encode_queries
from recommender.core.structures.arrays import Ints
from recommender.core.structures.compiled import kernel
from recommender.core.structures.grouped_sums import deduplicate_codes
from recommender.core.structures.key_map import MISSING
from recommender.core.structures.ragged_array import RaggedArray

_ACTION_TEXTS = dict.fromkeys(map(int, EventType), "viewed") | {
    int(EventType.WATCH): "watched",
    int(EventType.BID): "bid on",
    int(EventType.PURCHASE): "bought",
    int(EventType.CART): "added to your cart",
    int(EventType.CONTACT): "asked about",
}
_REVISIT_REASONS = {
    event_type: Reason(ReasonKind.REVISIT, f"You {action} this")
    for event_type, action in _ACTION_TEXTS.items()
} | {int(EventType.CART): Reason(ReasonKind.REVISIT, "You added this to your cart")}
_SCORING_TIME_STEP = 300.0  # seconds


class RequestContext:
    """The input of every recommender.

    An `event` parameter is an index into the `event_*` arrays, which are ordered newest first.
    Only `history` is ordered oldest first.
    """

    def __init__(
        self, state: ServingState, parameters: Parameters, request: RankingRequest
    ) -> None:
        self.state = state
        self.index = state.index
        self.parameters = parameters
        self.user = request.user
        self.now = request.now
        self.dismissals = request.dismissals
        # Scores decay in steps, so that reloading a page gives the same ranking.
        self.scoring_time = ceil(request.now / _SCORING_TIME_STEP) * _SCORING_TIME_STEP
        self.history = request.history
        if len(self.history.time) > parameters.history_limit:
            self.history = self.history[-parameters.history_limit :]
        self.event_rows = self.index.get_rows(self.history.listing[::-1])  # or MISSING
        self.event_types = self.history.type[::-1]
        # By row: whether the listing is live, passes the filter and is not the user's own.
        self.allowed = compute_allowed_mask(self.index, request.filter, request.now, request.user)

    @cached_property
    def interacted_rows(self) -> Ints:
        """The distinct rows of the user's events, most recent first."""
        return deduplicate_codes(self.event_rows)

    @property
    def seller_share(self) -> float:
        """The largest fraction of a page for one seller, which is lower without a history."""
        share = float(self.parameters.seller_share)
        return share if len(self.event_rows) else compute_unpersonalized_share(share)

    def get_event_categories(self) -> Ints:
        """Return each event's category code, or else its listing's, or else MISSING."""
        categories = self.index.taxonomy.code_by_key.get(self.history.category[::-1])
        return _fill_event_categories(categories, self.event_rows, self.index.content.category)

    def get_event_terms(self, events: Ints | slice, max_searches: int | None = None) -> RaggedArray:
        """Return the term codes of the title or query of each of `events`, without filler.

        Only the first `max_searches` queries are tokenized; later ones get an empty row.
        """
        rows = self.event_rows[events]
        terms = self.index.title_terms.row_terms.take_rows(rows)
        queries = self.history.query[::-1][events]
        without_listing = (rows == MISSING).nonzero()[0]
        searches = without_listing[queries[without_listing].nonzero()[0][:max_searches]]
        if len(searches):
            query_terms = encode_queries(self.index, queries[searches].tolist())
            terms = terms.replace_rows(searches, query_terms)
        return self.index.vocabulary.drop_fillers(terms)

    def get_action_text(self, event: int) -> str:
        """Return the past-tense verb for `event`, such as "bid on"."""
        return _ACTION_TEXTS[self.event_types.item(event)]

    def get_revisit_reason(self, event: int) -> Reason:
        """Return the reason for recommending the listing of `event` itself."""
        return _REVISIT_REASONS[self.event_types.item(event)]

    def get_query(self, event: int) -> str:
        return str(self.history.query[-1 - event])

    def build_similarity_reason(
        self, event: int, kind: ReasonKind = ReasonKind.SIMILAR, prefix: str = "Like"
    ) -> Reason:
        """Return a reason that starts with `prefix` and quotes the title or query of `event`."""
        if (row := self.event_rows.item(event)) == MISSING:
            template = f"{prefix} your search for “{{}}”"
            return Reason(kind, template, self.get_query(event), is_query=True)
        return Reason(kind, f"{prefix} the “{{}}” you {self.get_action_text(event)}", "", row)


@kernel
def _fill_event_categories(categories: Ints, event_rows: Ints, category_by_row: Ints) -> Ints:
    for event, row in enumerate(event_rows):
        if categories[event] <= UNCATEGORIZED:
            categories[event] = MISSING if row == MISSING else category_by_row[row]
    return categories
