"""An API client, in process or over HTTP, and a small catalogue to query with it."""

import time

import orjson
import requests
from django.test import Client

from recommender.core.structures.arrays import DAY
from recommender.services.serving.api_keys import create_api_key

ALL_SCOPES = ("read", "write", "erase", "audience")
TITLES_BY_CATEGORY = {"pianos": "toy piano", "drums": "toy drum", "lamps": "brass lamp"}
LIST_ENDPOINT_PARAMETERS = {
    "recommendations": {"user_id": "ann"},
    "front-page": {"user_id": "ann"},
    "alternatives": {"item_id": "pianos-0"},
    "related": {"item_id": "pianos-0"},
    "search": {"query": "toy"},
}


class ApiClient:
    """Without `url`, requests use Django's test client.

    With it, each request opens a connection, so that requests spread over the server's processes.
    """

    def __init__(self, url=None, key=None):
        self.url = url
        self.key = create_api_key("tests", ALL_SCOPES) if key is None else key

    def send_request(self, method, route, body=b"", **parameters):
        headers = {"Authorization": f"Bearer {self.key}"} if self.key else {}
        path = route if route.startswith("/") else f"/api/v1/{route}"
        body = orjson.dumps(body) if isinstance(body, list | dict) else body
        if self.url:
            return requests.request(
                method, self.url + path, params=parameters, data=body, headers=headers, timeout=60
            )
        return Client(headers=headers).generic(method, path, body, query_params=parameters)

    def request_json(self, method, route, body=b"", **parameters):
        response = self.send_request(method, route, body, **parameters)
        assert response.status_code == 200, response.text
        return response.json()

    def get(self, route="recommendations", **parameters):
        return self.request_json("GET", route, **parameters)

    def post_rows(self, route, *rows):
        expected = {"accepted": len(rows), "rejected": [], "ignored_fields": []}
        assert self.request_json("POST", route, list(rows)) == expected

    def get_item_ids(self, route="recommendations", **parameters):
        return extract_item_ids(self.get(route, **parameters))

    def iter_pages(self, route="recommendations", **parameters):
        cursor = ""
        while cursor is not None:
            page = self.get(route, cursor=cursor, **parameters)
            yield extract_item_ids(page)
            cursor = page["next"]

    def get_shelves(self, **parameters):
        return {
            shelf["name"]: extract_item_ids(shelf)
            for shelf in self.get("front-page", **parameters)["shelves"]
        }


def extract_item_ids(response):
    return [
        item["item_id"] for part in response.get("shelves", [response]) for item in part["items"]
    ]


def seed_catalogue(api):
    """Ingest 30 listings in each category, with ids such as pianos-7. ann has viewed two pianos."""
    now = time.time()
    api.post_rows(
        "categories",
        {"category_id": "toys", "name": "Toys"},
        {"category_id": "pianos", "name": "Pianos", "parent_id": "toys"},
        {"category_id": "drums", "name": "Drums", "parent_id": "toys"},
        {"category_id": "lamps", "name": "Lamps"},
    )
    listings = [
        {
            "item_id": f"{category}-{n}",
            "title": f"{title} {('baby', 'farm', 'wooden')[n % 3]} model{n}",
            "category_id": category,
            "seller_id": f"seller{n % 5}",
            "price": 10 + n,
            "format": "english" if n % 2 else "fixed_price",
            "location": "Oulu" if n < 10 else "Turku",
            "attributes": {"colour": ("red", "blue", "green")[n % 3]},
            "listed_at": now - 20 * DAY + n,
            "ends_at": now + (2 + n) * DAY,
        }
        for category, title in TITLES_BY_CATEGORY.items()
        for n in range(30)
    ]
    api.post_rows("items", *listings)
    views = [("ann", "pianos-0"), ("ann", "pianos-1")]
    views += [(f"fan{fan}", f"lamps-{n}") for fan in range(4) for n in range(4 * fan + 4)]
    api.post_rows(
        "events",
        *(
            {"user_id": user_id, "item_id": item_id, "timestamp": now - 60}
            for user_id, item_id in views
        ),
    )
