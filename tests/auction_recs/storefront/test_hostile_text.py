"""Untrusted input cannot inject response headers, log lines or terminal escapes."""

import logging

from django.core.management import call_command

from auction_recs.storefront.urls import urlpatterns
from tests.support.api import LIST_ENDPOINT_PARAMETERS

FORGERY = "x\r\nX-Forged: yes\n\x1b[2J<script>alert(1)</script>'; DROP TABLE auth_user; --"
FIELDS = ("item_id", "user_id", "query", "category_id", "request_id", "placement", "next", "action")


def test_line_breaks_reach_no_header_log_or_terminal(demo_site, client, caplog, capsys):
    listing = {
        "item_id": FORGERY,
        "title": FORGERY,
        "url": FORGERY,
        "price": 5,
        "category_id": FORGERY,
    }
    demo_site.post_rows("items", listing | {"format": "fixed_price"})
    demo_site.post_rows("events", {"event_id": FORGERY, "user_id": FORGERY, "item_id": FORGERY})
    responses = []
    with caplog.at_level(logging.DEBUG, "django.request"), caplog.at_level(logging.INFO):
        for path in [*(f"/{route.pattern}" for route in urlpatterns), "/admin/", f"/{FORGERY}"]:
            for field in FIELDS:
                data = {"item_id": FORGERY, field: FORGERY}
                responses += [client.get(path, data), client.post(path, data)]
        for route, parameters in LIST_ENDPOINT_PARAMETERS.items():
            responses += [
                demo_site.send_request("GET", route, **parameters | {field: FORGERY})
                for field in FIELDS
            ]
        responses.append(client.get("/", headers={"Host": FORGERY}))
    assert {200, 302, 400, 404} <= {response.status_code for response in responses}
    for response in responses:
        assert response.status_code < 500
        headers = [
            *response.headers.values(),
            *(cookie.OutputString() for cookie in response.cookies.values()),
        ]
        assert all(header.isprintable() for header in headers)
        assert "json" in response["Content-Type"] or "<script>alert" not in response.text
    assert any("DROP" in message for message in caplog.messages)
    assert all(message.isprintable() for message in caplog.messages)

    call_command("recommend", FORGERY, "-n1")
    _, item_line = capsys.readouterr().out.splitlines()
    assert "X-Forged" in item_line
    assert item_line.isprintable()
