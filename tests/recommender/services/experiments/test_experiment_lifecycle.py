from collections import Counter
from datetime import timedelta
from time import time

import pytest
from django.core.exceptions import ValidationError
from django.utils import timezone

from recommender.models import Experiment, Impression, Tally
from recommender.models.experiments import ExperimentFrozenError
from recommender.services.analytics.attribution import roll_up_impressions
from recommender.services.db import table_cache
from recommender.services.experiments import assignment, coverage, lifecycle
from recommender.services.experiments.assignment import UNASSIGNED, get_assignment
from recommender.services.experiments.results import refresh_due_results
from recommender.services.privacy import users as user_privacy
from recommender.services.privacy.retention import apply_retention
from recommender.services.registry.recommenders_in_use import get_recommenders_in_use
from recommender.services.runtime.process import get_runtime
from recommender.services.signals import times_shifted
from tests.support.experiments import (
    compute_results,
    create_draft_experiment,
    create_started_experiment,
    make_arm_traffic,
    record_traffic,
)


def get_mean_rates(results, metric="clicked"):
    return {rate["arm"]: rate["mean"] for rate in results["rates"][metric]}


def test_assignment_is_deterministic_follows_the_shares_and_runs_no_query(
    empty_site_api, django_assert_num_queries, monkeypatch
):
    monkeypatch.setattr(table_cache, "monotonic", lambda: 1000.0)
    experiment = create_started_experiment(
        arms=[("a", "tfidf", 50, {}), ("b", "tfidf", 20, {})], holdout=10
    )
    with django_assert_num_queries(0):
        monkeypatch.setattr(table_cache, "open_cursor", None)  # which Django does not count
        assignments = [get_assignment(str(n), "front-page", "") for n in range(5000)]
        assert assignments == [
            get_assignment(str(n), "recommendations", "mail") for n in range(5000)
        ]
        assert get_assignment("1", "alternatives", "") == UNASSIGNED
        monkeypatch.setattr(assignment, "time", experiment.ends_at.timestamp)
        assert {get_assignment(str(n), "front-page", "").arm for n in range(50)} == {""}
    monkeypatch.undo()
    get_runtime().table_caches.refresh(assignment.running_experiments)
    shares = {
        arm: count / 50 for arm, count in Counter(result.arm for result in assignments).items()
    }
    assert shares == pytest.approx({"a": 50, "b": 20, "holdout": 10, "": 20}, abs=2)
    assert {result.recommender for result in assignments if result.arm == "holdout"} == {"trending"}


def test_the_api_serves_an_arm_with_its_settings_from_start_to_stop(api, settings):
    settings.AUCTION_RECS = {"DEFAULT_RECOMMENDER": "tfidf"}
    arms = [(name, "tfidf", 50, {"n_revisits": 0}) for name in "ab"]
    experiment = create_draft_experiment(arms=arms, placement="home")

    def has_revisits(placement):
        items = api.get(user_id="ann", placement=placement)["items"]
        return any(item["reason"]["kind"] == "revisit" for item in items)

    assert has_revisits("home")
    lifecycle.start_experiment(experiment.pk)
    assert (has_revisits("home"), has_revisits("mail")) == (False, True)
    lifecycle.stop_experiment(experiment.pk)
    assert has_revisits("home")
    assert Impression.objects.filter(experiment_id=experiment.pk).count() == 1
    assert compute_results(experiment)["look"] == "cut short"
    for transition in (lifecycle.start_experiment, lifecycle.stop_experiment):
        with pytest.raises(ValidationError):
            transition(experiment.pk)


def test_a_started_experiment_is_frozen(draft):
    lifecycle.start_experiment(draft.pk)
    arm = draft.arms.first()
    for change in (draft.save, arm.save, arm.delete, lambda: draft.arms.create(name="late")):
        with pytest.raises(ExperimentFrozenError):
            change()


def test_experiments_run_together_only_on_different_lists(empty_site_api):
    lifecycle.start_experiment(create_draft_experiment("Home", placement="home").pk)
    lifecycle.start_experiment(create_draft_experiment("Mail", placement="mail").pk)
    lifecycle.start_experiment(
        create_draft_experiment(
            "Alike", [("a", "nuq", 90, {})], lists="alternatives", holdout=10
        ).pk
    )
    with pytest.raises(ValidationError, match="running on the same lists"):
        lifecycle.start_experiment(create_draft_experiment("All", lists="front-page").pk)


def test_a_draft_with_an_untrained_arm_cannot_start_but_is_included_in_training(empty_site_api):
    experiment = create_draft_experiment(arms=[("a", "tfidf", 50, {}), ("b", "lsi", 50, {})])
    with pytest.raises(ValidationError, match="lacks lsi"):
        lifecycle.start_experiment(experiment.pk)
    assert "lsi" in get_recommenders_in_use()
    Experiment.objects.update(ends_at=timezone.now())
    assert "lsi" not in get_recommenders_in_use()


def test_each_user_is_one_observation_regardless_of_list_count(empty_site_api, experiment):
    served_lists = [("bot", "old", 1 + n / 100) for n in range(200)]
    served_lists += [("ann", "old", 1, "view", "bid"), ("ann", "old", 3)]
    served_lists += [("bob", "new", 2, "view", "purchase")]
    record_traffic(empty_site_api, experiment, served_lists)
    record_traffic(empty_site_api, None, [("bob", "", 1)])
    results = compute_results(experiment)
    assert get_mean_rates(results) == {"old": 0.25, "new": 1}
    assert get_mean_rates(results, "bid") == {"old": 0.25, "new": 0}
    assert get_mean_rates(results, "purchased") == {"old": 0, "new": 1}
    assert results["sizes"]["old"] == {"users": 2, "lists": 202, "mixed": 0, "untrained": 0}
    assert compute_results(experiment) == results


def test_results_survive_the_roll_up_and_then_follow_merges_and_erasure(empty_site_api, settings):
    experiment = create_started_experiment(days_ago=60)
    served_lists = [("visitor", "new", 59, "view"), ("ann", "old", 58), ("bob", "old", 58, "view")]
    record_traffic(empty_site_api, experiment, [*served_lists, ("phone", "old", 58)])
    before = compute_results(experiment)
    assert before["look"] == "final"
    settings.AUCTION_RECS = {"EVENT_RETENTION_DAYS": 1}
    assert apply_retention()["events"] == 2
    assert compute_results(experiment) == before
    assert roll_up_impressions() == 4
    assert compute_results(experiment) == before

    def run_scheduled_refresh():
        refresh_due_results()
        experiment.refresh_from_db()
        return experiment.results

    user_privacy.merge_users("visitor", "ann")
    user_privacy.merge_users("phone", "bob")
    assert get_mean_rates(run_scheduled_refresh()) == {"old": 0.5, "new": 0.5}
    assert run_scheduled_refresh()["sizes"]["new"] == {
        "users": 1,
        "lists": 2,
        "mixed": 1,
        "untrained": 0,
    }
    user_privacy.erase_user("ann")
    assert run_scheduled_refresh()["sizes"]["new"]["users"] == 0
    assert set(Tally.objects.values_list("user_id", flat=True)) == {"bob"}


def test_a_merge_or_a_shift_of_time_counts_no_list_twice(empty_site_api, experiment):
    record_traffic(empty_site_api, experiment, [("visitor", "old", 3, "view"), ("ann", "old", 3)])
    compute_results(experiment)
    user_privacy.merge_users("visitor", "ann")
    assert compute_results(experiment)["sizes"]["old"]["lists"] == 2
    times_shifted.send(None, seconds=2 * 86_400)
    assert compute_results(experiment)["sizes"]["old"]["lists"] == 2


def test_the_schedule_adds_a_late_purchase(empty_site_api, experiment):
    record_traffic(empty_site_api, experiment, [("ann", "old", 4, "view")])
    compute_results(experiment)
    purchase = {"user_id": "ann", "item_id": "lot", "type": "purchase", "timestamp": time()}
    empty_site_api.post_rows("events", purchase)
    refresh_due_results()
    assert get_mean_rates(Experiment.objects.get().results, "purchased")["old"] == 1


def test_a_goal_of_purchases_is_final_only_when_the_auctions_have_ended(empty_site_api):
    assert compute_results(create_started_experiment("Clicks", days_ago=15))["look"] == "final"
    assert (
        compute_results(create_started_experiment("Sales", days_ago=15, goal="purchased"))["look"]
        == "early"
    )
    assert (
        compute_results(create_started_experiment("Old sales", days_ago=29, goal="purchased"))[
            "look"
        ]
        == "final"
    )


def test_stored_results_detect_a_true_effect(empty_site_api, experiment):
    record_traffic(
        empty_site_api,
        experiment,
        make_arm_traffic("old", 200, 20) + make_arm_traffic("new", 200, 80),
    )
    results = compute_results(experiment)
    assert results["verdict"]["kind"] == "better"
    new = results["rates"]["clicked"][1]
    assert new["lift"] == pytest.approx(3)
    assert new["interval"]["high"] == pytest.approx(0.4 + 1.96 * (0.24 / 199) ** 0.5, abs=1e-4)


def test_coverage_curves_control_for_similarity(empty_site_api):
    """Only similarity drives these clicks, and similar listings tend to cover the query."""
    for query_coverage, similarity, shown, clicked in [
        (0.0, 0.1, 300, 30),
        (1.0, 0.1, 100, 10),
        (0.0, 1.0, 100, 30),
        (1.0, 1.0, 300, 90),
    ]:
        list_fields = {"item_ids": [None, "lot"], "coverages": [0.5, query_coverage]}
        traffic = make_arm_traffic(f"{query_coverage} {similarity} ", shown, clicked, days_ago=40)
        record_traffic(
            empty_site_api,
            None,
            traffic,
            recommender="sir",
            similarities=[0.5, similarity],
            **list_fields,
        )
    coverage.aggregate_coverage()
    assert roll_up_impressions() == 800
    coverage.CoverageTally.objects.update(counted_at=timezone.now() - timedelta(50))
    coverage.aggregate_coverage()
    curves = coverage.compute_coverage_curves(*coverage.list_placement_recommenders()[0])
    assert [point.lift for point in curves.overall] == pytest.approx([-25, None, None, 25])
    assert [point.lift for point in curves.by_similarity["0 to 0.2"]] == pytest.approx(
        [-50, None, None, -50]
    )
    assert [point.lift for point in curves.by_similarity["0.8 to 1"]] == pytest.approx(
        [50, None, None, 50]
    )


def test_coverage_counts_what_the_api_logs(api):
    response = api.get("alternatives", item_id="pianos-0", user_id="ann", query="baby piano", n=5)
    click = {"item_id": response["items"][0]["item_id"], "request_id": response["request_id"]}
    api.post_rows("events", click | {"user_id": "ann", "timestamp": time()})
    coverage.aggregate_coverage()
    overall = coverage.compute_coverage_curves("", "nuq").overall
    assert (sum(point.shown for point in overall), overall[-1].clicked) == (5, 1)


def test_lists_are_counted_before_they_are_rolled_up_and_then_exported(empty_site_api):
    record_traffic(
        empty_site_api, create_started_experiment(days_ago=60), [("ann", "new", 59, "view")]
    )
    assert roll_up_impressions() == 1
    (day,) = empty_site_api.get("users/export", user_id="ann")["experiment_days"]
    assert (day["arm"], day["lists"], day["clicked"]) == ("new", 1, 1)
