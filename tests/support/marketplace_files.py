"""Writes small data directories, and compares datasets."""

import csv
from datetime import UTC, datetime

import numpy as np

START = 1_700_000_000


def format_iso_time(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat().replace("+00:00", "Z")


def write_csv(path, rows, **dialect):
    names = list(dict.fromkeys(name for row in rows for name in row))
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, names, **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return path


def assert_same_table(left, right):
    for name, column in vars(left).items():
        other = getattr(right, name)
        assert column.dtype == other.dtype, name
        if column.dtype == object:
            assert column.tolist() == other.tolist(), name
        else:
            np.testing.assert_array_equal(column, other, err_msg=name)


def assert_same_dataset(left, right):
    assert list(left.categories) == list(right.categories)
    assert_same_table(left.listings, right.listings)
    assert_same_table(left.events, right.events)
    assert left.user_ids == right.user_ids


def write_random_marketplace(directory, seed):
    """Write unordered revisions, blank cells, duplicates, equal times and special characters."""
    rng = np.random.default_rng(seed)
    texts = ['Pöytä "retro", 60"', "Стол\nновый", "腕時計 ⌚", "=1+1", "<b>'; --", "\\N x", "-"]

    def choose_value(*values):
        return values[rng.integers(len(values))]

    def choose_time():
        return choose_value(format_iso_time, str)(
            START + int(rng.integers(40)) * 60 + choose_value(0, 0, 0.25)
        )

    ids = ["007", "7", "@a", "-1", "é", *map(str, range(20, 40))]
    items = [
        {
            "item_id": item_id,
            "title": choose_value(*texts),
            "category_id": choose_value("", "1", "2", "unknown"),
            "listed_at": choose_value("", "", "", choose_time()),
            "ends_at": choose_value("", choose_time(), "9999-12-31"),
            "promoted_until": choose_value("", choose_time()),
            "price": choose_value("", "1.125", "20", "0.1"),
            "format": choose_value("", "english", "Fixed price"),
            "attributes": choose_value(
                "", '{"size": 42, "colour": "punainen"}', '{"a": "\\"ä\\""}'
            ),
            "url": choose_value("", "https://example.com/?a=1,2"),
            "updated_at": choose_value("", choose_time(), choose_time()),
            "clear": choose_value("", "", "promoted_until", "price url"),
        }
        for item_id in rng.choice(ids, 70)
    ]
    events = [
        {
            "user_id": choose_value("u1", "u2", "+3"),
            "timestamp": choose_time(),
            "session_id": choose_value("", "s"),
            "event_id": choose_value("", "", f"e{rng.integers(60)}"),
            **choose_value(
                {
                    "item_id": choose_value(*ids),
                    "type": choose_value("", "watch", "impression"),
                    "request_id": "r",
                },
                {
                    "item_id": choose_value(*ids),
                    "type": "bid",
                    "amount": choose_value("", "5", "6.5"),
                },
                {"query": choose_value(*texts), "filters": choose_value("", '{"size": "M"}')},
                {"category_id": choose_value("1", "2")},
            ),
        }
        for _ in range(400)
    ]
    directory.mkdir(exist_ok=True)
    write_csv(directory / "items.csv", items)
    write_csv(directory / "events.csv", events + events[:20])
    (directory / "categories.csv").write_text("category_id,parent_id,name\n2,1,Tables\n1,,=Home\n")
    return directory
