"""The replay of `audience`: its labels, its baselines, and that it sees nothing of the future."""

from evaluation.audience.evaluator import replay_cases, sample_cases, summarize_results
from recommender.core.data.parameters import Parameters
from recommender.core.structures.arrays import DAY
from recommender.core.training.replayer import PointInTimeDataset
from tests.support.datasets import NOW, build_dataset, make_event, make_listing

LISTINGS = [
    make_listing("leica", "Leica M6 rangefinder", category="cameras", format="english"),
    make_listing("kodak", "Kodak Brownie", category="cameras"),
    make_listing("lamp", "Brass lamp", category="lamps"),
    make_listing("new", "Leica M6 rangefinder", category="cameras", listed_at=NOW + DAY),
]
EVENTS = [
    make_event("collector", NOW - DAY, "leica"),
    make_event("browser", NOW + 60, "kodak"),
    make_event("decorator", NOW - DAY, "lamp"),
    *(make_event(user, NOW + 2 * DAY, "new") for user in ("collector", "decorator", "stranger")),
    make_event("browser", NOW + 9 * DAY, "new"),
]


def run_replay(events):
    data = build_dataset(LISTINGS, events)
    dataset = PointInTimeDataset(data)
    cases = sample_cases(dataset, NOW, NOW + 14 * DAY, 10)
    (result,) = replay_cases(dataset, cases, NOW, Parameters())
    lists = {
        name: [data.user_ids[user] for user in users]
        for name, users in result.users_by_name.items()
    }
    return lists, summarize_results([result])


def test_lists_and_recall_use_only_earlier_events():
    lists, summary = run_replay(EVENTS)
    assert lists["audience"] == ["collector", "browser"]
    assert lists["recent_visitors"] == ["browser", "collector"]
    # The stranger has no history, and the browser came after a week.
    assert summary["results"]["audience"] == {"recall@20": 0.5, "recall@100": 0.5}
    later_bids = [
        make_event(user, NOW + DAY + 1 + amount, "leica", type="bid", amount=amount)
        for amount, user in enumerate(["decorator", "browser"])
    ]
    assert run_replay([*EVENTS, *later_bids])[0] == lists
