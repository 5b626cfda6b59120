from datetime import timedelta
from time import time

import pytest
from django.contrib.auth.models import User
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from playwright.sync_api import expect

from recommender.admin.base import reverse_admin_url
from recommender.models import Arm, Experiment, Impression, Tally
from recommender.services.experiments import lifecycle
from recommender.tasks import experiments as tasks
from tests.support.api import ApiClient
from tests.support.experiments import (
    compute_results,
    create_started_experiment,
    make_arm_traffic,
    record_traffic,
)
from tests.support.processes import run_web_server
from tests.support.waiting import wait_until

TIMEOUT_MS = 120_000  # generous: it only bounds the duration of a failure
FORM = {"name": "Words", "lists": "personal", "goal": "clicked", "days": 7, "holdout": 0}
FORM |= {"arms-TOTAL_FORMS": 2, "arms-INITIAL_FORMS": 0}
FORM |= {"arms-0-name": "old", "arms-0-recommender": "lastitems", "arms-0-share": 50}
FORM |= {"arms-1-name": "new", "arms-1-recommender": "tfidf", "arms-1-share": 50}


def test_an_invalid_design_is_rejected_with_its_error(superuser_client):
    for invalid_fields, expected_error in [
        ({"holdout": 10}, "add up to 110%"),
        ({"holdout": "many"}, "whole number"),
        ({"days": 0}, "greater than or equal to 1"),
        ({"arms-TOTAL_FORMS": 1}, "2 to 10 arms"),
        ({"arms-1-name": "old"}, "a unique name"),
        ({"arms-1-name": "holdout"}, "a unique name"),
        ({"arms-1-recommender": "nuq"}, "The recommender of an arm must be one of"),
        ({"arms-1-overrides": '{"window": 3}'}, "is not one of"),
        ({"arms-1-overrides": '{"n_searches": 0}'}, "= 1, got 0"),
        ({"arms-1-overrides": "n_searches=3"}, "valid JSON"),
        ({"arms-1-overrides": "[]"}, "JSON object"),
        ({"arms-1-overrides": "[" * 5000}, "at most 400"),
        ({"lists": "alternatives", "arms-1-overrides": '{"n_recs": 5}'}, "no effect"),
    ]:
        response = superuser_client.post(reverse_admin_url("experiment_add"), FORM | invalid_fields)
        assert expected_error in response.text, invalid_fields
    assert not Experiment.objects.exists()


def test_one_arm_and_a_holdout_are_enough(superuser_client):
    blank_second_arm = {"arms-1-name": "", "arms-1-recommender": "hybrid", "holdout": 5}
    superuser_client.post(reverse_admin_url("experiment_add"), FORM | blank_second_arm)
    assert [arm.name for arm in Experiment.objects.get().list_arms()] == ["old", "holdout"]


def test_a_draft_can_be_edited_until_it_starts(superuser_client):
    superuser_client.post(reverse_admin_url("experiment_add"), FORM)
    pk = Experiment.objects.get().pk
    old, new = Arm.objects.all()
    form = FORM | {"arms-INITIAL_FORMS": 2, "arms-0-id": old.pk, "arms-1-id": new.pk}
    for form_value, expected in [('{"n_recs": 5}', {"n_recs": 5}), ("", {})]:
        superuser_client.post(
            reverse_admin_url("experiment_change", pk), form | {"arms-1-overrides": form_value}
        )
        assert Arm.objects.get(name="new").overrides == expected
    superuser_client.post(reverse_admin_url("experiment_start", pk))
    assert (
        superuser_client.post(reverse_admin_url("experiment_change", pk), form).status_code == 403
    )
    assert superuser_client.get(
        reverse_admin_url("experiment_change", pk)
    ).url == reverse_admin_url("experiment_results", pk)
    assert (
        "already been started"
        in superuser_client.post(reverse_admin_url("experiment_start", pk), follow=True).text
    )


def test_each_page_and_action_needs_its_permission(make_staff_client, draft):
    running = create_started_experiment("Running", placement="mail")
    page_urls = [
        reverse_admin_url("experiment_changelist"),
        reverse_admin_url("experiment_coverage"),
    ]
    page_urls += [
        reverse_admin_url("experiment_results", experiment.pk) for experiment in (draft, running)
    ]
    action_urls = [
        reverse_admin_url(f"experiment_{name}", draft.pk) for name in ("start", "change", "delete")
    ]
    action_urls += [
        reverse_admin_url(f"experiment_{name}", running.pk) for name in ("stop", "refresh")
    ]
    action_urls += [reverse_admin_url("experiment_recount"), reverse_admin_url("experiment_add")]
    unauthorized = make_staff_client("view_rule")
    viewer = make_staff_client("view_experiment")
    for url in page_urls:
        assert unauthorized.get(url).status_code == 403, url
        page = viewer.get(url)
        assert page.status_code == 200
        # The breadcrumb links to the form, which redirects a viewer.
        assert not [
            action
            for action in action_urls
            if action in page.text and not action.endswith("/change/")
        ], url
    for url in action_urls:
        for client in (unauthorized, viewer):
            assert client.post(url, FORM | {"post": "yes"}).status_code == 403, url
    operator = make_staff_client("view_experiment", "change_experiment")
    assert operator.get(reverse_admin_url("experiment_start", draft.pk)).status_code == 405
    assert operator.get(reverse_admin_url("experiment_stop", running.pk)).status_code == 200
    assert [experiment.state for experiment in Experiment.objects.order_by("pk")] == [
        "draft",
        "running",
    ]
    make_staff_client("add_experiment").post(
        reverse_admin_url("experiment_add"), FORM | {"name": "Third"}
    )
    assert Arm.objects.filter(experiment__name="Third").count() == 2


def test_pages_read_no_large_table_and_escape_names(empty_site_api, superuser_client):
    arms = [("<i>a", "tfidf", 50, {}), ("<i>b", "tfidf", 50, {})]
    experiment = create_started_experiment("<i>name", arms, days_ago=5)
    record_traffic(
        empty_site_api,
        experiment,
        make_arm_traffic("<i>a", 100, 5) + make_arm_traffic("<i>b", 100, 90),
    )
    compute_results(experiment)
    assert (
        superuser_client.post(
            reverse_admin_url("experiment_delete", experiment.pk), {"post": "yes"}
        ).status_code
        == 403
    )
    lifecycle.stop_experiment(experiment.pk)
    with CaptureQueriesContext(connection) as queries:
        list_page = superuser_client.get(reverse_admin_url("experiment_changelist")).text
        results_page = superuser_client.get(
            reverse_admin_url("experiment_results", experiment.pk)
        ).text
        confirmation_page = superuser_client.get(
            reverse_admin_url("experiment_delete", experiment.pk)
        ).text
    assert "<i>" not in list_page + results_page + confirmation_page
    assert all("has a higher click rate" in page for page in (list_page, results_page))
    for table in ("impression", "tally", "event"):
        assert not any(f"recommender_{table}" in query["sql"] for query in queries)
    superuser_client.post(reverse_admin_url("experiment_delete", experiment.pk), {"post": "yes"})
    assert not Tally.objects.exists()


def test_the_verdict_follows_the_evidence_as_days_pass(api, superuser_client, monkeypatch):
    """The traffic of all days is stored at once, so each count must also ignore later days."""
    experiment = create_started_experiment(days_ago=30, days=7)
    for day, user_count, old_clicks, new_clicks in [(0.5, 10, 1, 5), (2.5, 300, 60, 87)]:
        traffic = [
            (f"{day}{user_id}", *fields)
            for arm, click_count in [("old", old_clicks), ("new", new_clicks)]
            for user_id, *fields in make_arm_traffic(arm, user_count, click_count, 30 - day)
        ]
        record_traffic(api, experiment, traffic)
    for day, headline, note in [
        (1, "Too little data to compare the click rate.", "until the final verdict on"),
        (3, "No clear difference in the click rate yet.", "until the final verdict on"),
        (7.02, "No clear difference in the click rate yet.", "until the final verdict on"),
        (7.05, "“new” has a higher click rate", "This is the final verdict."),
        (25, "“new” has a higher click rate", "This is the final verdict."),
    ]:
        with monkeypatch.context() as patch:
            patch.setattr(timezone, "now", lambda day=day: experiment.started_at + timedelta(day))
            tasks.count_experiments()
            page = superuser_client.get(reverse_admin_url("experiment_results", experiment.pk)).text
        assert headline in page, day
        assert note in page, day
    assert (
        "“new” has a higher"
        in superuser_client.get(reverse_admin_url("experiment_changelist")).text
    )


@pytest.fixture
def site_url(api, task_worker):
    User.objects.create_superuser("olga", password="a long password")
    with run_web_server(workers=1) as base_url:
        yield base_url


def test_an_operator_runs_an_experiment_from_draft_to_verdict(site_url, api, page):
    def click_button(name):
        page.get_by_role("button", name=name, exact=True).click()

    page.set_default_timeout(TIMEOUT_MS)
    page.goto(site_url + reverse_admin_url("experiment_add"))
    page.get_by_label("Username").fill("olga")
    page.get_by_label("Password").fill("a long password")
    page.get_by_role("button", name="Log in").click()
    page.locator("#id_name").fill("Words against history")
    for index, (name, recommender) in enumerate([("history", "lastitems"), ("words", "tfidf")]):
        page.locator(f"#id_arms-{index}-name").fill(name)
        page.locator(f"#id_arms-{index}-recommender").select_option(recommender)
    page.locator("#id_arms-1-overrides").fill('{"n_revisits": 0}')
    click_button("Save")
    expect(page.get_by_text("This is a draft")).to_be_visible(timeout=TIMEOUT_MS)
    Experiment.objects.update(salt=1)  # the same split on every run
    click_button("Start")
    expect(page.get_by_text("Nothing is counted yet")).to_be_visible(timeout=TIMEOUT_MS)

    client = ApiClient(site_url, api.key)
    clicks = []
    for number in range(260):
        response = client.get(user_id=f"buyer{number}", n=1)
        if number % 10 < {"tfidf": 7, "lastitems": 1}[response["recommender"]]:
            click = {
                "item_id": response["items"][0]["item_id"],
                "request_id": response["request_id"],
            }
            clicks.append(click | {"user_id": f"buyer{number}", "timestamp": time()})
    client.post_rows("events", *clicks)
    assert wait_until(lambda: Impression.objects.count() == 260)

    verdict = page.get_by_role("status", name="Verdict")
    click_button("Refresh results")
    expect(verdict).to_contain_text("“words” has a higher click rate", timeout=TIMEOUT_MS)
    page.get_by_role("link", name="Stop", exact=True).click()
    click_button("Stop")
    expect(verdict).to_contain_text("did not run as planned", timeout=TIMEOUT_MS)
    assert client.get(user_id="buyer0")["recommender"] not in {"tfidf", "lastitems"}
