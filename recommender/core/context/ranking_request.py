"""The engine's input and output."""

from dataclasses import dataclass
from typing import NamedTuple

from recommender.core.context.reason_kind import ReasonKind
from recommender.core.data.dataset import Events
from recommender.core.data.feedback import NO_DISMISSALS, Dismissals
from recommender.core.index.filters import NO_FILTER, ItemFilter
from recommender.core.structures.arrays import Floats, Ints


@dataclass(frozen=True)
class RankingRequest:
    user: int  # the user's key; NO_KEY for an anonymous user
    history: Events  # the user's newest interactions, oldest first, after `apply_feedback`
    now: float  # Unix seconds
    n: int = 20  # the number of listings to return
    filter: ItemFilter = NO_FILTER
    dismissals: Dismissals = NO_DISMISSALS  # `filter` must exclude them: see `exclude_dismissed`


class Reason(NamedTuple):
    """Why a listing is in a ranking: a `template` whose "{}", if any, stands for the subject."""

    kind: ReasonKind
    template: str  # a format string, so it must never contain user input
    subject: str = ""  # a query or a category name
    subject_row: int = -1  # or a listing, whose title is then the subject
    is_query: bool = False  # whether `subject` is a search query, or words of one

    def format_text(self, title: str = "") -> str:
        """Fill in the template. Pass the `title` of `subject_row`, which the index lacks."""
        return self.template.format(self.subject or title)


@dataclass(frozen=True)
class Ranking:
    """`rows`, `scores` and `reasons` are parallel."""

    recommender: str  # the one that answered, which is the fallback for an untrained one
    rows: Ints  # best first
    scores: Floats  # comparable only within one reason kind
    reasons: list[Reason]
    aggregation_seconds: float = 0.0  # spent on candidate generation: the thesis's steps 2 to 4
    candidate_count: int = 0  # the number of listings that were considered
