import re
from collections import Counter
from itertools import islice

from evaluation.benchmarks.harness.event_sampling import SampledSession
from evaluation.benchmarks.harness.session_traffic import SessionTraffic
from evaluation.benchmarks.harness.web_server import WebServer


def test_each_repeated_request_follows_one_new_event_of_its_user():
    events = [{"type": "view", "item_id": item_id} for item_id in "abc"]
    sessions = [SampledSession(f"user-{number}", number == 0, events) for number in range(500)]
    traffic = SessionTraffic(sessions, WebServer(None, 0, "key"))
    request_counts = Counter()
    posted = []
    for _ in range(10):
        for request in islice(traffic, 40):
            user_id = re.search(r"user_id=(\S+)", request.decode())[1]
            assert request_counts[user_id] == sum(row["user_id"] == user_id for row in posted)
            request_counts[user_id] += 1
        traffic.post_events(posted.extend)

    first_visitor = next(iter(request_counts))
    assert first_visitor.startswith("visitor-")
    assert [row["item_id"] for row in posted if row["user_id"] == first_visitor] == list("abc")
    assert len({row["event_id"] for row in posted}) == len(posted)
    assert traffic.repeat_share == (400 - len(request_counts)) / 400 > 0.5
