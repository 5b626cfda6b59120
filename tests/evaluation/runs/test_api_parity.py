"""A replay's metrics are valid only if it produces the same lists as the API."""

import time
from io import StringIO

from django.core.management import call_command

from evaluation.replay.evaluated_models import EvaluatedModels
from evaluation.replay.runner import ReplayCallbacks, Shard, replay_window
from recommender.core.recommenders.registry import RECOMMENDERS
from recommender.files.folder import read_log
from recommender.services import live
from recommender.services.ingestion.file_import import ImportOptions, import_paths
from recommender.services.serving.api_keys import create_api_key
from tests.support.replays import (
    DAY,
    SMALL_PARAMETERS,
    build_plan,
    generate_marketplace,
    write_marketplace,
)


def test_the_api_and_the_replay_give_the_same_lists(
    transactional_db, client, settings, tmp_path, monkeypatch
):
    settings.AUCTION_RECS = {"DIMENSIONS": SMALL_PARAMETERS.dimensions}
    now = int(time.time())
    items, events = generate_marketplace(4, first_day=now - 12 * DAY - 1800)
    items = [row for row in items if row.get("updated_at", 0) < now]
    # A site sends each auction's current price. Replay would otherwise derive it from the bids.
    auctions = [row for row in items if row.get("format") == "english" and row["listed_at"] < now]
    items += [
        {"item_id": row["item_id"], "updated_at": now - 1, "price": row["price"] + 0.5}
        for row in auctions
    ]
    events = [event for event in events if event["timestamp"] < now]
    import_paths(
        [write_marketplace(tmp_path / "past", items, events)], ImportOptions(), lambda *_: None
    )

    monkeypatch.setattr(time, "time", lambda: float(now))
    live.reset_runtime()
    call_command(
        "train", f"--recommenders={','.join(RECOMMENDERS)}", verbosity=0, stdout=StringIO()
    )
    headers = {"Authorization": f"Bearer {create_api_key('test', ['read'])}"}
    served_lists = {}
    for user in ("u0", "u1", "u2", "u3"):
        for name in RECOMMENDERS:
            query = {"user_id": user, "recommender": name, "n": 20}
            response = client.get("/api/v1/recommendations", query, headers=headers).json()
            assert response["recommender"] == name
            served_lists[name, user] = [item["item_id"] for item in response["items"]]
    live.reset_runtime()
    monkeypatch.undo()

    trigger_events = [
        {"user_id": user, "timestamp": now, "item_id": served_lists["trending", user][0]}
        for _, user in served_lists
    ]
    dataset = read_log(write_marketplace(tmp_path / "all", items, events + trigger_events))
    plan = build_plan(dataset, recommenders=tuple(RECOMMENDERS), test_start=now, clock="event")
    replayed_lists = {}

    def record_list(name, request, item_ids):
        replayed_lists[name, dataset.user_ids[request.user]] = item_ids[:20]

    replay_window(
        plan,
        plan.windows[0],
        EvaluatedModels.train(plan, now),
        ReplayCallbacks(on_list=record_list),
        Shard(),
    )
    assert replayed_lists == served_lists
