"""Replays new listings, and scores their audiences by the users who then interacted with them."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from evaluation.replay.bootstrap import bootstrap_ratios, compute_interval
from evaluation.replay.metrics import Ratio
from recommender.core.audience.ranking import AudienceIndex, mark_eligible_users, rank_users
from recommender.core.context.dismissals import find_dismissed_keys
from recommender.core.data.dataset import Events, EventType
from recommender.core.data.parameters import Parameters
from recommender.core.model.serving_state import ServingState
from recommender.core.structures.arrays import DAY, Keys
from recommender.core.training.replayer import PointInTimeDataset, Replayer
from recommender.core.training.trainer import train_model

CUTOFFS = (20, 100)
AUDIENCE = "audience"
_REQUEST_DELAY = 1.0  # seconds after the listing is posted
_LABEL_SECONDS = 7 * DAY
_ACTIVITY_SECONDS = 30 * DAY  # for the baseline `frequent_visitors`


class AudienceCase(NamedTuple):
    time: float
    key: int
    item_id: str
    relevant_users: Keys
    earlier_users: Keys  # had an event on the listing before `time`, so no list has them


class CaseResult(NamedTuple):
    case: AudienceCase
    users_by_name: dict[str, Keys]


def sample_cases(
    dataset: PointInTimeDataset, start: float, stop: float, max_count: int
) -> list[AudienceCase]:
    """Return up to `max_count` listings that were posted in `[start, stop)`, by time.

    A relevant user has an event on the listing within a week, and any event before the request.
    """
    listings = dataset.timeline.get_changed_listings(start, stop)
    events = dataset.events.slice_by_time(start, stop + _REQUEST_DELAY + _LABEL_SECONDS)
    listings = listings[(listings.listed_at >= start) & np.isin(listings.key, events.listing)]
    cases = []
    for index in np.argsort(listings.key):  # keys are hashes, so a prefix is a uniform sample
        now = listings.listed_at[index].item() + _REQUEST_DELAY
        own_events = events[np.flatnonzero(events.listing == listings.key[index])]
        earlier_users = np.append(own_events.user[own_events.time < now], listings.seller[index])
        users = np.setdiff1d(
            own_events.slice_by_time(now, now + _LABEL_SECONDS).user, earlier_users
        )
        users = users[[len(dataset.get_history(user, now, 1)) > 0 for user in users.tolist()]]
        if len(users):
            key = listings.key[index].item()
            cases.append(AudienceCase(now, key, listings.item_id[index], users, earlier_users))
        if len(cases) == max_count:
            break
    return sorted(cases, key=lambda case: case.time)


def replay_cases(
    dataset: PointInTimeDataset, cases: list[AudienceCase], start: float, parameters: Parameters
) -> Iterator[CaseResult]:
    """Rank users for each of `cases`, with a model that is trained on the events before `start`."""
    replayer = Replayer(dataset, train_model(dataset, start, (), parameters), parameters, start)
    state = None
    for case in cases:
        replayer.advance_to(case.time)
        if state is not replayer.engine.state:
            state = replayer.engine.state
            postings = AudienceIndex.build(state)
        seed = state.index.get_row(case.item_id)
        past_events = dataset.events.slice_by_time(-np.inf, case.time)
        ranked = rank_users(state, postings, seed, case.time, partial(_select_trades, past_events))
        recent_events = past_events.slice_by_time(case.time - _ACTIVITY_SECONDS, case.time)
        users_by_name = {
            AUDIENCE: ranked.user_keys,
            **_rank_category_visitors(state, seed, recent_events),
        }
        yield CaseResult(
            case,
            {
                name: _select_users(dataset, replayer, case, seed, users)
                for name, users in users_by_name.items()
            },
        )


def _select_trades(events: Events, keys: Keys, since: float) -> Events:
    events = events.slice_by_time(since, np.inf)
    indexes = np.flatnonzero(np.isin(events.type, (EventType.BID, EventType.PURCHASE)))
    return events[indexes[np.isin(events.listing[indexes], keys)]]


def _rank_category_visitors(state: ServingState, seed: int, events: Events) -> dict[str, Keys]:
    """Return the baselines. Listings without a category count as one category."""
    index = state.index
    rows = index.get_rows(np.ascontiguousarray(events.listing))
    categories = np.where(rows >= 0, index.get_category_keys(rows), events.category)
    users = events.user[categories == index.get_category_keys(np.array([seed]))][::-1]
    distinct_users, latest_indexes, counts = np.unique(users, return_index=True, return_counts=True)
    return {
        "recent_visitors": distinct_users[latest_indexes.argsort()],
        "frequent_visitors": distinct_users[np.lexsort((latest_indexes, -counts))],
    }


def _select_users(
    dataset: PointInTimeDataset, replayer: Replayer, case: AudienceCase, seed: int, users: Keys
) -> Keys:
    """Apply the same exclusions to the `users` of every ranker, and keep the first ones."""
    state = replayer.engine.state
    users = users[mark_eligible_users(state, seed, users) & ~np.isin(users, case.earlier_users)]

    def has_dismissed(user: int) -> bool:
        if dataset.get_feedback(user, case.time) is None:
            return False
        dismissals = replayer.build_request(user, case.time, 1).dismissals
        return case.key in find_dismissed_keys(state, dismissals)

    remaining_users = (user for user in users.tolist() if not has_dismissed(user))
    return np.fromiter(islice(remaining_users, max(CUTOFFS)), np.int64)


def summarize_results(results: list[CaseResult]) -> dict[str, Any]:
    """Return each ranker's mean recalls, and the 95% intervals of the lead of `audience`."""
    recalls = {
        (name, f"recall@{cutoff}"): np.array(
            [
                np.isin(result.case.relevant_users, result.users_by_name[name][:cutoff]).mean()
                for result in results
            ]
        )
        for name in results[0].users_by_name
        for cutoff in CUTOFFS
    }
    ratios = {key: Ratio(values, np.ones(len(results))) for key, values in recalls.items()}
    samples = bootstrap_ratios(np.array([result.case.key for result in results]), ratios, seed=0)
    summary: dict[str, Any] = {"requests": len(results), "results": {}, "lead_intervals": {}}
    for (name, metric), values in recalls.items():
        summary["results"].setdefault(name, {})[metric] = float(values.mean())
        if name != AUDIENCE:
            interval = compute_interval(samples[AUDIENCE, metric] - samples[name, metric])
            summary["lead_intervals"].setdefault(name, {})[metric] = interval
    return summary
