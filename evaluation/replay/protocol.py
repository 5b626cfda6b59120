"""A replay's configuration. Forms and `--help` import this, so it must not import NumPy."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.util import find_spec

from recommender.core.data import names
from recommender.core.recommenders.registry import RECOMMENDERS

CUTOFFS = (1, 5, 10, 15, 20, 25, 30, 40, 60, 80, 100)
MAX_CUTOFF = CUTOFFS[-1]
HEADLINE_CUTOFF = 20  # the list length of the metrics that reports lead with
INTEREST_RANKS = (1, 2, 3, 4, 5)  # of a user's interests, by descending share
CLOCKS = ("session", "daily", "event")
MAX_DAYS = 3660

COLLABORATIVE_BASELINES = ("als", "itemknn")
BASELINES = (
    "newest",
    "popular",
    "frequent",
    "revisit_newest",
    "revisit_popular",
    *COLLABORATIVE_BASELINES,
)
ALL_RECOMMENDERS = (*RECOMMENDERS, *BASELINES)
DEFAULT_RECOMMENDERS = (*RECOMMENDERS, "newest", "frequent", "revisit_newest")
SLOW_RECOMMENDERS = ("lsi", "lsiub", "ldaub", "w2v")  # to train and to replay
LARGE_LOG_EVENT_COUNT = 500_000  # from which `evaluate` omits them by default
RECOMMENDER_GROUPS = {"thesis": names.THESIS, "baselines": BASELINES, "all": ALL_RECOMMENDERS}


class ReplayError(Exception):
    """A replay cannot run with the given protocol and data. The message is shown to the user."""


@dataclass(frozen=True)
class ReplayProtocol:
    """The fields are options of `evaluate`, and are stored in `EvaluationRun.protocol`."""

    recommenders: tuple[str, ...] = DEFAULT_RECOMMENDERS
    test_start: float | None = None  # Unix seconds; None ends the test with the last full day
    test_days: int = 7
    clock: str = "session"  # a RequestSchedule
    exclude_seen: bool = False  # lists omit the listings on which the user has an earlier event
    refit_days: int | None = None  # None trains one model for the whole test
    min_sessions: int = 0  # of a user, in the `period_days` before `test_start`
    max_sessions: int | None = None
    period_days: int = 183
    sample: int | None = None  # number of users, stratified by that session count
    seed: int = 0  # for the sample and the bootstrap

    def __post_init__(self) -> None:
        self._check_recommenders()
        if self.clock not in CLOCKS:
            raise ReplayError(f"clock must be one of {', '.join(CLOCKS)}, got {self.clock!r}")
        for name in ("test_days", "refit_days", "period_days"):
            if (days := getattr(self, name)) is not None and not 1 <= days <= MAX_DAYS:
                raise ReplayError(f"{name} must be between 1 and {MAX_DAYS}, got {days}")
        minimums = {"min_sessions": 0, "max_sessions": self.min_sessions, "sample": 1, "seed": 0}
        for name, minimum in minimums.items():
            if (value := getattr(self, name)) is not None and value < minimum:
                raise ReplayError(f"{name} must be >= {minimum}, got {value}")

    def _check_recommenders(self) -> None:
        choices = f"Choose from {', '.join(ALL_RECOMMENDERS)}."
        if not self.recommenders:
            raise ReplayError(f"recommenders must not be empty. {choices}")
        for name in self.recommenders:
            if name not in ALL_RECOMMENDERS:
                raise ReplayError(f"Unknown recommender {name!r}. {choices}")
        if set(self.recommenders) & set(COLLABORATIVE_BASELINES) and not find_spec("implicit"):
            raise ReplayError(
                f"{' and '.join(COLLABORATIVE_BASELINES)} require the package implicit: "
                "run `pip install 'auction-recs[baselines]'`, or remove them from recommenders."
            )


def expand_groups(selected_names: Iterable[str]) -> tuple[str, ...]:
    """Replace each group in `selected_names` by its members, and drop blanks and duplicates.

    >>> expand_groups(["w2v", " thesis", ""])[:3]
    ('w2v', 'lastitems', 'randomized')
    """
    stripped_names = filter(None, map(str.strip, selected_names))
    members = (
        member for name in stripped_names for member in RECOMMENDER_GROUPS.get(name, (name,))
    )
    return tuple(dict.fromkeys(members))


def format_timestamp(timestamp: float) -> str:
    """Format Unix seconds as ISO 8601 in UTC."""
    return datetime.fromtimestamp(timestamp, UTC).isoformat().replace("+00:00", "Z")
