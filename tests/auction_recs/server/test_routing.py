import pytest

from auction_recs.server.routing import select_pool


@pytest.mark.parametrize(
    ("method", "url", "body_size", "expected"),
    [
        ("GET", "/api/v1/recommendations", 0, "lists"),
        ("HEAD", "/api/v1/search", 0, "lists"),
        ("POST", "/api/v1/rerank", 210_000, "lists"),  # 1,000 ids of the greatest length
        ("GET", "/api/v1/audience", 0, "audience"),
        ("GET", "/readyz", 0, "probes"),
        ("GET", "/metrics", 0, "probes"),
        ("POST", "/api/v1/events", 16_384, "events"),
        ("POST", "/api/v1/events", 16_385, "bulk"),
        ("POST", "/api/v1/items", 100, "writes"),
        ("DELETE", "/api/v1/items?item_id=seller_id", 0, "writes"),
        ("DELETE", "/api/v1/items?seller_id=sam", 0, "bulk"),
        ("POST", "/api/v1/items/snapshot", 100, "bulk"),
        ("GET", "/api/v1/users/export", 0, "bulk"),
        ("GET", "/api/v1/absent", 0, "writes"),
        ("POST", "/admin/login/", 100, "pages"),
        ("GET", "/", 0, "pages"),
    ],
)
def test_request_is_routed_by_its_scope_and_size(method, url, body_size, expected):
    path, _, query_string = url.partition("?")
    assert select_pool(method, path, query_string, body_size) == expected
