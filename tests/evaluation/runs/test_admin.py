import csv

import pytest
from django.contrib.auth.models import Permission, User

from evaluation.models import EvaluationRun
from evaluation.replay.protocol import ReplayProtocol
from evaluation.runs import lifecycle, sharding
from recommender.files.folder import read_log
from tests.support.replays import (
    SMALL_PARAMETERS,
    generate_marketplace,
    replay_summary,
    write_marketplace,
)

RUNS_URL = "/admin/evaluation/evaluationrun/"
FORM_DATA = {
    "recommenders": ["tfidf"],
    "test_days": 7,
    "clock": "session",
    "min_sessions": 0,
    "period_days": 183,
    "seed": 0,
}


@pytest.fixture(scope="module")
def summary(tmp_path_factory):
    dataset = read_log(write_marketplace(tmp_path_factory.mktemp("shop"), *generate_marketplace(0)))
    return replay_summary(dataset, recommenders=("tfidf", "newest"), clock="daily")


@pytest.fixture
def finished_run_id(db, summary):
    run = lifecycle.create_run(ReplayProtocol(), SMALL_PARAMETERS)
    EvaluationRun.objects.update(name="<i>mine</i>")
    lifecycle.complete_run(run.pk, summary)
    return run.pk


def login_staff(client, *actions):
    user = User.objects.create_user("-".join(["staff", *actions]), is_staff=True)
    codenames = [f"{action}_evaluationrun" for action in actions]
    user.user_permissions.set(Permission.objects.filter(codename__in=codenames))
    client.force_login(user)
    return client


def test_an_operator_starts_watches_compares_and_downloads(
    imported_directory, finished_run_id, web_server, task_worker, page
):
    User.objects.create_superuser("operator", password="secret")
    page.goto(f"{web_server}{RUNS_URL}add/")
    page.fill("[name=username]", "operator")
    page.fill("[name=password]", "secret")
    page.keyboard.press("Enter")
    page.fill("[name=name]", "<b>fewer</b>")
    for checkbox in page.locator("[name=recommenders]").all():
        checkbox.set_checked(checkbox.get_attribute("value") in {"tfidf", "popular"})
    assert page.input_value("[name=changes]") == ""
    page.fill("[name=changes]", '{"n_searches": 2}')
    page.get_by_role("button", name="Start run").click()
    page.get_by_role("progressbar", name="Progress").wait_for()
    page.get_by_role("img", name="Figure 21.").wait_for(timeout=90_000)

    run = EvaluationRun.objects.get(name="<b>fewer</b>")
    with page.expect_download() as download:
        page.get_by_text("Download CSV").click()
    rows = csv.DictReader(download.value.path().read_text().splitlines())
    recalls = {
        row["recommender"]: float(row["value"]) for row in rows if row["metric"] == "recall@20"
    }
    assert recalls == {
        name: run.summary["results"][name]["recall@20"] for name in ("tfidf", "popular")
    }

    page.get_by_text(f"Compare with run {finished_run_id}").click()
    assert page.get_by_role("row", name="n_searches").inner_text().split()[-2:] == ["8", "2"]
    assert page.get_by_role("link", name="<b>fewer</b>").is_visible()


def test_every_page_needs_the_permission_to_view(client, finished_run_id):
    suffixes = ("change/", "results.csv", "report.html")
    urls = [
        RUNS_URL,
        f"{RUNS_URL}compare/{finished_run_id}/{finished_run_id}/",
        *(f"{RUNS_URL}{finished_run_id}/{suffix}" for suffix in suffixes),
    ]

    assert {client.get(url).status_code for url in urls} == {302}
    login_staff(client)
    assert {client.get(url).status_code for url in urls} == {403}
    login_staff(client, "view")
    for url in urls:
        response = client.get(url)
        assert response.status_code == 200
        assert b"<i>mine" not in response.content


def test_cancelling_needs_the_add_permission(client, db):
    run = lifecycle.create_run(ReplayProtocol(), SMALL_PARAMETERS)
    cancel_url = f"{RUNS_URL}{run.pk}/cancel/"
    assert login_staff(client, "view").post(cancel_url).status_code == 403
    assert client.post(f"{RUNS_URL}add/", FORM_DATA).status_code == 403
    assert client.get(f"{RUNS_URL}{run.pk}/results.csv").status_code == 404
    assert login_staff(client, "view", "add").get(cancel_url).status_code == 405
    assert EvaluationRun.objects.get().status == "queued"

    assert b"Cancelled" in client.post(cancel_url, follow=True).content


@pytest.mark.parametrize(
    ("invalid_data", "message"),
    [
        ({"test_days": 0}, "test_days must be between 1"),
        ({"changes": '{"searches": 2}'}, "is not one of n_searches"),
        ({"changes": '{"n_searches": "2"}'}, "n_searches must be an integer"),
        ({"changes": '{"n_searches": -2}'}, "= 1, got -2"),
        ({"changes": '{"seller_share": NaN}'}, "must be a finite number"),
        ({"changes": '{"seller_share": 50}'}, "1, got 50"),
        ({"changes": "[1]"}, "Expected a JSON object"),
    ],
)
def test_the_form_reports_invalid_values(admin_client, invalid_data, message):
    assert message in admin_client.post(f"{RUNS_URL}add/", FORM_DATA | invalid_data).text
    assert not EvaluationRun.objects.exists()


def test_comparing_needs_two_finished_runs(admin_client, finished_run_id):
    form_data = {"action": "compare_selected", "_selected_action": [finished_run_id]}
    assert "exactly two" in admin_client.post(RUNS_URL, form_data, follow=True).text


def test_deleting_an_unfinished_run_deletes_its_dataset_copy(
    imported_directory, client, list_run_artifacts
):
    run = lifecycle.create_run(ReplayProtocol(), SMALL_PARAMETERS)
    sharding.plan_shards(run.pk, lambda _: None)
    assert list_run_artifacts()
    login_staff(client, "view", "delete").post(f"{RUNS_URL}{run.pk}/delete/", {"post": "yes"})

    assert not EvaluationRun.objects.exists()
    assert not list_run_artifacts()
