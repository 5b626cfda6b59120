"""The test cases of `related`: a seed from each session, and the session's other listings."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from recommender.core.data.dataset import Events, EventType
from recommender.core.data.names import RelatedKind
from recommender.core.data.replay_requests import RequestSchedule, build_replay_requests
from recommender.core.related.seed import RelatedSeed
from recommender.core.structures.arrays import Ints, Keys
from recommender.core.structures.hashing import NO_KEY
from recommender.core.training.replayer import Replayer


class Session(NamedTuple):
    time: float  # of its first event; for complements, of its first purchase
    user: int
    kind: RelatedKind
    listing_keys: Keys  # distinct, and in random order


class RelatedCase(NamedTuple):
    """The rows are valid until the replayer advances."""

    session: Session
    seed: RelatedSeed
    expected_rows: Ints


def select_kind_events(events: Events, kind: RelatedKind) -> Events:
    """Return the events that define `kind`: for complements, the purchases."""
    return events[events.type == EventType.PURCHASE] if kind == RelatedKind.COMPLEMENTS else events


def sample_sessions(
    events: Events, start: float, stop: float, max_count: int, random_seed: int
) -> list[Session]:
    """Return up to `max_count` sessions of each kind that have several listings, by time."""
    selected = []
    for kind in RelatedKind:
        rng = np.random.default_rng(random_seed)
        if not len(kind_events := select_kind_events(events, kind)):
            continue
        sessions = [
            Session(request.time, request.user, kind, rng.permutation(distinct_keys))
            for request in build_replay_requests(kind_events, start, stop, RequestSchedule.SESSION)
            for keys in request.interacted_keys
            if len(distinct_keys := np.unique(keys[keys != NO_KEY])) > 1
        ]
        selected += [sessions[index] for index in rng.permutation(len(sessions))[:max_count]]
    return sorted(selected, key=lambda session: session.time)


def iter_cases(replayer: Replayer, sessions: list[Session]) -> Iterator[RelatedCase]:
    """Advance to just before each session. Its first live listing is the seed.

    The expected listings are the other live ones that may be shown for that seed.
    """
    for session in sessions:
        replayer.advance_to(session.time)
        state = replayer.engine.state
        rows = state.index.get_rows(session.listing_keys)
        rows = rows[rows >= 0]
        rows = rows[state.index.get_live_mask(session.time)[rows]]
        if len(rows) > 1:
            seed = RelatedSeed.build(state, rows.item(0))
            if len(expected_rows := rows[seed.mark_eligible(rows, session.kind)]):
                yield RelatedCase(session, seed, expected_rows)
