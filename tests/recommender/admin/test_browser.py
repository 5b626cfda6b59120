"""The console in a real browser: by keyboard, at desktop and phone widths, and with axe-core."""

import time

import pytest
from playwright.sync_api import expect

from recommender.admin.base import reverse_admin_url
from recommender.models import BatchJob, ModelVersion, TrainingRun
from recommender.services.db.locks import LockId, acquire_lock
from tests.support.accessibility import activate_by_keyboard, assert_accessible, tab_to

TIMEOUT_MS = 120_000  # generous: it only bounds the duration of a failure
PHONE_WIDTH = 360


@pytest.fixture
def console(api, superuser_client, live_server, page):
    """A page on which a superuser is logged in. The server is a thread of this process."""
    session_id = superuser_client.cookies["sessionid"].value
    page.context.add_cookies([{"name": "sessionid", "value": session_id, "url": live_server.url}])
    page.set_default_timeout(TIMEOUT_MS)
    return page


def assert_usable(page):
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
    assert_accessible(page)


def open_screen(page, name):
    if page.viewport_size["width"] == PHONE_WIDTH:
        tab_to(page, page.get_by_role("button", name="Menu"))
        page.keyboard.press("Enter")
        expect(page.locator("#nav-sidebar :focus")).to_be_visible(timeout=TIMEOUT_MS)
    activate_by_keyboard(page, page.locator("#nav-sidebar").get_by_role("link", name=name))
    assert page.get_by_role("heading", level=1).inner_text() == name


@pytest.mark.parametrize(("width", "color_scheme"), [(1366, "light"), (PHONE_WIDTH, "dark")])
def test_an_operator_acts_on_searches_and_fake_traffic_by_keyboard(
    console, live_server, api, width, color_scheme
):
    def activate_control(role, name):
        activate_by_keyboard(console, console.get_by_role(role, name=name, exact=True).first)

    def type_text(label, text):
        tab_to(console, console.get_by_label(label).first)
        console.keyboard.press("End")
        console.keyboard.type(text)

    def read_content():
        assert_usable(console)
        return console.locator("#content").inner_text()

    now = time.time()
    views = [(f"bot{n}", "drums-3", now - 9) for n in range(40)]
    views += [(f"u{n}", f"lamps-{day}", now - day * 86400) for n in range(50) for day in (1, 4)]
    api.post_rows("events", *({"user_id": u, "item_id": i, "timestamp": t} for u, i, t in views))
    api.get("search", query="lantern")
    console.set_viewport_size({"width": width, "height": 800})
    console.emulate_media(color_scheme=color_scheme)
    console.goto(f"{live_server.url}/admin/")

    open_screen(console, "Empty searches")
    assert "nothing" in read_content()
    activate_control("link", "Add a synonym for lantern")
    type_text("Phrases", ", lamp")
    activate_control("button", "Save")
    open_screen(console, "Empty searches")
    assert "30 listings" in console.get_by_role("row", name="lantern").inner_text()

    open_screen(console, "Suspected traffic")
    assert "toy drum baby model3" in read_content()
    activate_control("link", "Block seller3")
    assert_usable(console)
    activate_control("button", "Save")
    assert "Applies to 18 live listings" in read_content()

    open_screen(console, "Suspected traffic")
    activate_control("link", "toy drum baby model3")
    content = read_content()
    assert "a rule blocks the seller seller3" in content
    assert "Its 40 visitors count as 1.6" in content
    activate_control("link", "Take down the seller's")
    assert "all 18 listings" in console.locator("#content").inner_text()
    activate_control("button", "Take down")

    open_screen(console, "Privacy log")
    assert "18 listings" in read_content()
    tab_to(console, console.get_by_role("button", name="Filters"))
    console.keyboard.press("Enter")
    type_text("By time", "soon")
    console.keyboard.press("Enter")
    expect(console.get_by_text("is not a time")).to_be_visible(timeout=TIMEOUT_MS)

    open_screen(console, "User inspector")
    type_text("User id", "ann\n")
    expect(console.get_by_role("region", name="Interests")).to_contain_text(
        "Pianos", timeout=TIMEOUT_MS
    )
    assert_usable(console)

    console.goto(live_server.url + reverse_admin_url("listing_change", "drums-3"))
    assert "it was deleted" in read_content()


def test_an_operator_cancels_a_batch_job_by_keyboard(console, live_server):
    options = {"listed_after": time.time(), "exclude_seen": True}
    BatchJob.objects.create(output_path="/srv/a.csv", options=options, user_count=8, done_count=2)
    console.goto(live_server.url + reverse_admin_url("batchjob_changelist"))
    assert_usable(console)
    console.set_viewport_size({"width": PHONE_WIDTH, "height": 800})
    expect(console.get_by_text("2 of 8 users")).to_be_in_viewport(ratio=1, timeout=TIMEOUT_MS)
    assert_usable(console)

    activate_by_keyboard(console, console.get_by_role("link", name="Cancel batch job"))
    activate_by_keyboard(console, console.get_by_role("button", name="Cancel the job"))
    assert "cancelled" in console.get_by_role("region", name="Batch jobs").inner_text()


def test_progress_updates_in_place_and_keeps_focus_and_clicks(console, live_server):
    version = ModelVersion.objects.create(
        artifact={"name": "model-lost", "size": 1, "checksum": ""}
    )
    run = TrainingRun.objects.create(message="Loading the log")
    with acquire_lock(LockId.TRAINING):
        console.goto(live_server.url + reverse_admin_url("modelversion_changelist"))
        assert_usable(console)
        button = console.get_by_role("button", name="Activate")
        tab_to(console, button)
        element = button.element_handle()
        TrainingRun.objects.update(message="Training clusters")
        TrainingRun.objects.create(status="queued", message="Waiting")
        expect(console.locator(f"#run-{run.pk}")).to_contain_text("clusters", timeout=TIMEOUT_MS)
        assert element.evaluate("element => element === document.activeElement")

        button.hover()
        console.mouse.down()
        ModelVersion.objects.create(artifact=version.artifact)  # which would move the button
        with console.expect_response(lambda response: "x-poll" in response.request.headers):
            pass
        console.mouse.up()
        expect(console.get_by_text(f"{version} cannot be served")).to_be_visible(timeout=TIMEOUT_MS)
        TrainingRun.objects.mark_finished("rejected")
    expect(console.locator("[data-busy]")).to_have_count(0, timeout=TIMEOUT_MS)
    assert "rejected" in console.locator(f"#run-{run.pk}").inner_text()
