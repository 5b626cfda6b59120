"""The manual's snippets, the schema and the documentation page, against a real server."""

import re
import time
from collections import defaultdict

import jsonschema_rs
import pytest
import requests
import schemathesis
import yaml
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis.internal.conjecture import providers
from schemathesis import checks

from auction_recs.embedded.supervisor import START_TIMEOUT_SECONDS
from recommender.core.context.reason_kind import ReasonKind
from recommender.models import Erasure, Event, Listing
from recommender.services.ingestion.visitors import sign_visitor, verify_token
from recommender.services.serving.api_keys import create_api_key
from tests.support.api import ApiClient, seed_catalogue
from tests.support.processes import REPOSITORY_ROOT
from tests.support.snippets import SnippetRunner, list_snippets
from tests.support.tools import require_tool


@pytest.fixture(scope="module")
def api(shared_server):
    return ApiClient(shared_server)


def test_schema_allows_each_attribute_value_that_is_accepted(api):
    schemas = yaml.safe_load(api.send_request("GET", "/api/schema/").text)["components"]["schemas"]
    attributes = {"size": 42, "width": 4.5, "fit": "slim", "new": True, "fits": [41, "42"]}
    jsonschema_rs.validate(schemas["ItemsRow"]["properties"]["attributes"], attributes)
    ended_row = {"item_id": "shoe", "title": "Shoe", "quantity": 0}  # other tests count live rows
    api.post_rows("items", ended_row | {"attributes": attributes})


def test_schema_is_the_same_on_every_request(client):
    assert client.get("/api/schema/").text == client.get("/api/schema/").text


@pytest.fixture
def runner(api, tmp_path):
    return SnippetRunner(api, tmp_path)


def test_guide_snippets_run(runner):
    publishable_key = create_api_key("guide", ["track"], origins=["https://shop.example"])
    runner.environment["PUBLISHABLE_KEY"] = publishable_key
    output = ""
    for language, code in list_snippets("integration.md", "sh", "python"):
        output += runner.run_snippet(language, code)
        if "/categories" in code:
            time.sleep(1)
    assert output.count('"rejected":[]') == 4
    shelves = {
        title: re.findall(r'data-ar-item="(.+?)"', cards)
        for title, cards in re.findall(r'<h2>(.+?)</h2><ul data-ar-request="\w+">(.+)', output)
    }
    assert shelves["Recently viewed"] == ["lot-7"]
    assert shelves["Similar lots"][0] == "lot-8"
    assert "Goes with it" not in shelves
    assert '<h1 data-ar-search="pianp">piano</h1>' in output
    assert sorted(shelves["2 results"]) == ["lot-7", "lot-8"]
    assert sorted(shelves["Reranked"]) == ["lot-8", "lot-9"]
    assert verify_token(re.search(r'data-visitor="(.+?)"', output)[1]).user_id == "ann"
    assert re.search(r"ann@example.com https://shop.example/lots/lot-[89] ", output)
    assert "Notify ann" in output
    assert output.endswith('{"deleted":1}')
    assert {listing.item_id for listing in Listing.objects.live()} == {"lot-8", "lot-9"}
    assert not Event.objects.exists()


def test_segments_library_sends_events_and_merges(runner):
    ((language, code),) = list_snippets("tracking.md", "python")
    runner.run_snippet(language, code)
    events = Event.objects.filter(event_id__startswith="segment:").order_by("timestamp", "type")
    assert [(row.user_id, row.get_type_display(), row.item_id, row.amount) for row in events] == [
        ("cy", "view", "lot-7", None),
        ("cy", "purchase", "lot-7", 14),
    ]


@pytest.fixture
def live_alternative(api):
    api.post_rows("items", {"item_id": "drum-0", "title": "Blue toy drum"})
    time.sleep(1)  # within which every web process has it


def assert_generated_client_output(output, item_id):
    """Each program posts `item_id`, and prints one alternative to it."""
    assert Listing.objects.filter(item_id=item_id).exists()
    title, reason_kind = output.strip().split(" | ")
    assert Listing.objects.filter(title=title).exclude(item_id=item_id).exists()
    assert reason_kind in set(ReasonKind)


def test_generated_python_client_is_typed_and_works(runner, live_alternative):
    (_, generation), (_, program) = list_snippets("clients.md", "sh", "python")[:2]
    runner.run_snippet("sh", generation)
    assert_generated_client_output(runner.run_snippet("python", program), "drum-1")
    # Under --strict, an ignore comment that suppresses nothing is an error.
    mistakes = """
alternatives.sync(client=client, item_id="drum-1", n="1")  # type: ignore[arg-type]
page.items[0].reason.txet  # type: ignore[union-attr]
"""
    (runner.directory / "program.py").write_text(program + mistakes)
    (runner.directory / "mypy.ini").write_text(
        "[mypy]\n[mypy-httpx._main,httpx._transports.*]\nfollow_imports = skip\n"  # for speed
    )
    runner.run_command("mypy", "--strict", "--cache-dir=/dev/null", "program.py")


def test_generated_typescript_client_is_typed_and_works(runner, live_alternative):
    node_modules = REPOSITORY_ROOT / "tests/clients/node_modules"
    compiler = require_tool(str(node_modules / "typescript-native/bin/tsc"))
    (runner.directory / "node_modules").symlink_to(node_modules)
    (runner.directory / "package.json").write_text('{"type": "module"}')
    (_, generation), (_, program) = list_snippets("clients.md", "sh", "ts")[-2:]
    runner.run_snippet("sh", generation)
    mistakes = """
declare const process: { env: Record<string, string> };
// @ts-expect-error
() => alternatives({ query: { item_id: "drum-2", n: "1" } });
// @ts-expect-error
data.items[0].reason.txet;
"""
    (runner.directory / "program.ts").write_text(program + mistakes)
    options = ["--strict", "--noEmit", "--allowImportingTsExtensions", "--module", "nodenext"]
    runner.run_command(compiler, *options, "program.ts")
    assert_generated_client_output(runner.run_command("node", "program.ts"), "drum-2")


def test_documentation_page_lists_the_endpoints_with_local_assets_only(api, page):
    responses = []
    page.on("response", lambda response: responses.append((response.url, response.status)))
    page.goto(f"{api.url}/api/docs/")
    page.get_by_text("A user's list").click()
    page.get_by_text("The current price is at least this.").wait_for()
    paths = yaml.safe_load(api.send_request("GET", "/api/schema/").text)["paths"]
    assert page.locator(".opblock").count() == sum(map(len, paths.values()))
    assert [url for url, status in responses if status >= 400 or not url.startswith(api.url)] == []


@pytest.fixture
def reproducible_examples(monkeypatch):
    """Even derandomised, hypothesis draws literals from whatever modules other tests imported."""
    monkeypatch.setattr(providers, "_get_local_constants", providers.Constants)
    monkeypatch.setattr(providers, "CONSTANTS_CACHE", providers.LRUCache(1024))


def test_responses_conform_to_the_schema(api, reproducible_examples):
    """The timeout is long, because the second web process may still be compiling its kernels."""
    Erasure.objects.all().delete()  # the guide erases a user whom `seed_catalogue` sends again
    seed_catalogue(api)
    api.post_rows("items", {"item_id": "lot-7", "title": "Baby piano"})
    schema = schemathesis.openapi.from_url(f"{api.url}/api/schema/", timeout=START_TIMEOUT_SECONDS)
    schema.validate()
    checks.load_all_checks()
    conformance = checks.CHECKS.get_by_names(
        [
            "not_a_server_error",
            "status_code_conformance",
            "content_type_conformance",
            "response_schema_conformance",
        ]
    )
    session = requests.Session()
    status_codes = defaultdict(list)
    origin = "https://shop.example"
    publishable_key = create_api_key("pages", ["track"], origins=[origin])

    def check_case(case):
        headers = {"Authorization": f"Bearer {api.key}", "Origin": origin}
        if case.operation.definition.raw["security"] == [{"PublishableKey": []}]:
            case.query = {"key": publishable_key}
        response = case.call_and_validate(
            session=session, headers=headers, checks=conformance, timeout=START_TIMEOUT_SECONDS
        )
        status_codes[case.operation.label].append(response.status_code)

    operations = [result.ok() for result in schema.get_all_operations()]
    operations.sort(key=lambda operation: operation.method != "get")  # while there are listings
    for operation in operations:
        examples = operation.get_strategies_from_examples()
        generated = [operation.as_strategy(mode) for mode in schemathesis.GenerationMode]
        for cases in (*examples, *generated):
            settings(
                max_examples=1 if cases in examples else 8,
                derandomize=True,
                database=None,
                deadline=None,
                phases=[Phase.generate],
                suppress_health_check=list(HealthCheck),
            )(given(cases)(lambda case: check_case(case)))()  # noqa: PLW0108 - hypothesis needs a new function
    # Every generated body may be rejected, so each batch endpoint also gets a valid one.
    for route, body in {
        "items": [{"item_id": "lot-7", "title": "Baby piano"}],
        "events": [{"event_id": "last", "user_id": "ann", "item_id": "lot-7"}],
        "track": {
            "visitor": sign_visitor("bob").token,
            "events": [{"type": "view", "item_id": "lot-7"}],
        },
        "items/snapshot": {"item_ids": [], "force": True},
    }.items():
        check_case(
            schema[f"/api/v1/{route}"]["POST"].Case(body=body, media_type="application/json")
        )
    labels = [operation.label for operation in operations]
    assert {label: status_codes[label] for label in labels if 200 not in status_codes[label]} == {}
