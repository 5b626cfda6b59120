import pytest
from django.contrib.auth.models import User
from playwright.sync_api import expect

from recommender.models import ModelVersion
from tests.support.processes import run_web_server
from tests.support.waiting import wait_until

TIMEOUT_MS = 120_000


@pytest.fixture
def console(version, task_worker, page):
    User.objects.create_superuser("olga", password="a long password")
    with run_web_server(workers=1) as base_url:
        request_urls = []
        page.on("request", lambda request: request_urls.append(request.url))
        page.set_default_timeout(TIMEOUT_MS)
        page.goto(f"{base_url}/admin/")
        page.get_by_label("Username").fill("olga")
        page.get_by_label("Password").fill("a long password")
        page.get_by_role("button", name="Log in").click()
        yield page
        assert all(url.startswith(base_url) for url in request_urls)


def test_an_operator_inspects_a_user_uploads_retrains_and_rolls_back(console, api, version):
    def open_page(name):
        console.locator("#nav-sidebar").get_by_role("link", name=name).click()

    def expect_text(text):
        expect(console.get_by_text(text).first).to_be_visible(timeout=TIMEOUT_MS)

    expect_text("Click-through")
    expect(console.get_by_role("img", name="Events received")).to_be_visible()

    open_page("User inspector")
    console.get_by_role("link", name="ann", exact=True).click()
    expect(console.get_by_role("region", name="tfidf")).to_contain_text("Like the “toy piano")
    console.get_by_label("Item id").fill("lamps-29")
    console.get_by_label("Recommender", exact=True).select_option("tfidf")
    console.get_by_role("button", name="Explain").click()
    expect_text("has no word of the user's word queries")

    open_page("Uploads")
    console.locator("a[href$='/upload/add/']").first.click()
    rows = b"item_id,title,price\nnew,Toy piano,5\nbad,Drum,lots\n"
    console.get_by_label("Files").set_input_files(
        {"name": "items.csv", "mimeType": "text/csv", "buffer": rows}
    )
    console.get_by_role("button", name="Upload").click()
    expect_text("Download CSV")
    assert wait_until(lambda: "new" in api.get_item_ids("search", query="piano", n=50))

    open_page("Models")
    console.get_by_role("button", name="Retrain", exact=True).click()
    expect_text(f"Version {version.pk + 1} is live.")
    assert ModelVersion.get_active().pk == version.pk + 1

    open_page("Models")
    console.get_by_role("button", name=f"Roll back to version {version.pk}").click()
    expect(
        console.get_by_role("row").filter(has=console.get_by_text("live", exact=True))
    ).to_contain_text(f"Version {version.pk}", timeout=TIMEOUT_MS)
    assert wait_until(lambda: api.get()["model_version"] == version.pk)
