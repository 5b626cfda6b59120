"""Sold listings with planted prices, for tests of price estimates."""

import numpy as np

from recommender.core.structures.arrays import DAY, HOUR

# Each has a title, a category and a base price.
PRODUCTS = (
    ("leica rangefinder camera", "cameras", 900.0),
    ("zenit film camera", "cameras", 40.0),
    ("brass desk lamp", "lamps", 60.0),
    ("tiffany glass lamp", "lamps", 300.0),
)
NOISE = 0.1  # the standard deviation of the log price
DAMAGE_FACTOR = 0.6


def compute_value(base_price, hours):
    return base_price * (1.5 - hours / 1000)


def generate_sales(count, now, seed=0):
    """Return auctions that sold an hour apart until a day before `now`, as rows of `items`.

    A price falls with the attribute `hours`, and by DAMAGE_FACTOR if the description says so.
    """
    rng = np.random.default_rng(seed)
    rows = []
    for number in range(count):
        title, category, base_price = PRODUCTS[number % len(PRODUCTS)]
        hours = int(rng.integers(1000))
        is_damaged = rng.random() < 0.15
        factor = rng.lognormal(0, NOISE) * (DAMAGE_FACTOR if is_damaged else 1)
        ends_at = now - DAY - (count - number) * HOUR
        rows.append(
            {
                "item_id": f"sold-{number}",
                "title": title,
                "category_id": category,
                "seller_id": f"seller{number % 7}",
                "format": "english",
                "attributes": {"hours": f"{hours}.5"},
                "description": "cracked" if is_damaged else "",
                "listed_at": ends_at - 7 * DAY,
                "ends_at": ends_at,
                "sold_price": round(compute_value(base_price, hours) * factor, 2),
            }
        )
    return rows


def to_listing(row):
    """Convert a row of `items` to the fields of `tests.support.datasets.make_listing`."""
    return row | {"category": row.get("category_id"), "seller": row.get("seller_id")}
