"""One seller's attempts to game the lists, as extra rows for a simulated marketplace.

Each runs in the last hours of the log. The seller's listings copy the titles of others.
"""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from evaluation.simulator.attack_kinds import AttackKind
from evaluation.simulator.csv_tables import write_csv
from recommender.core.data.dataset import Dataset
from recommender.core.data.timeline import select_latest_states
from recommender.core.structures.arrays import DAY, HOUR
from recommender.core.structures.hashing import hash_id

ATTACKER_ID = "seller-attacker"
ATTACK_FILE_NAMES = ("items-attack.csv", "events-attack.csv")

_LOT_COUNT = 10
_POPULAR_COUNT = 50  # the other sellers' listings that bots open
_CRAWLED_COUNT = 500
_ATTACK_SECONDS = 3 * HOUR
_SECONDS_PER_PAGE = 45

type Row = dict[str, Any]


class _Template(NamedTuple):
    item_id: str
    title: str
    category_id: str
    price: float


class AttackGenerator:
    """Generates the rows of each `AttackKind`, against `dataset` as it stands at `now`."""

    def __init__(self, dataset: Dataset, now: float, seed: int) -> None:
        self._now = now
        self._seed = seed
        listings = select_latest_states(dataset.listings)
        live = listings[(listings.listed_at < now - 2 * DAY) & (listings.live_until > now)]
        recent_keys = np.sort(dataset.events.slice_by_time(now - DAY, now).listing)
        counts = recent_keys.searchsorted(live.key, "right") - recent_keys.searchsorted(live.key)
        live = live[np.lexsort((live.key, -counts))[:_CRAWLED_COUNT]]
        id_by_key = {hash_id(each.category_id): each.category_id for each in dataset.categories}
        category_ids = [id_by_key[key] for key in live.category.tolist()]
        # Most popular first
        self._templates = list(
            map(_Template, live.item_id, live.title, category_ids, live.price.tolist(), strict=True)
        )

    @property
    def flooded_title(self) -> str:
        """The title that a flooding seller's listings copy: that of the most popular listing."""
        return self._templates[0].title

    def write_attack(self, directory: Path, kind: AttackKind) -> None:
        """Write ATTACK_FILE_NAMES in `directory`, replacing those of any other attack."""
        rng = np.random.default_rng(self._seed)
        tables = list(self._generate_items(kind, rng)), list(self._generate_events(kind, rng))
        for name, rows in zip(ATTACK_FILE_NAMES, tables, strict=True):
            (directory / name).unlink(missing_ok=True)
            if rows:
                write_csv(directory / name, [pa.Table.from_pylist(rows)])

    def _generate_items(self, kind: AttackKind, rng: np.random.Generator) -> Iterator[Row]:
        now = self._now
        if kind not in {AttackKind.IDENTICAL_LISTINGS, AttackKind.SIMILAR_LISTINGS}:
            for number, index in enumerate(rng.integers(len(self._templates), size=_LOT_COUNT)):
                yield _build_item(number, self._templates[index], now - 3 * DAY, now + 4 * DAY)
            return
        is_varied = kind == AttackKind.SIMILAR_LISTINGS
        template = self._templates[0]
        for number in range(5000 if is_varied else 200):
            variant = template._replace(price=round(template.price + number * is_varied / 100, 2))
            yield _build_item(number, variant, now - 60, now + 600 + number / 10)

    def _generate_events(self, kind: AttackKind, rng: np.random.Generator) -> Iterator[Row]:
        lots = [_format_lot_id(number) for number in range(_LOT_COUNT)]
        others = [template.item_id for template in self._templates]

        def open_one_lot(user: int) -> list[str]:
            return [lots[user % _LOT_COUNT]]

        def browse(user: int) -> list[str]:
            return [*rng.choice(others[:_POPULAR_COUNT], 2).tolist(), *open_one_lot(user)]

        visit = partial(self._generate_visits, rng)
        match kind:
            case AttackKind.FRESH_IDS:
                yield from visit(100, open_one_lot)
            case AttackKind.MANY_FRESH_IDS:
                yield from visit(2000, open_one_lot)
            case AttackKind.BROWSING_BOTS:
                yield from visit(100, browse)
            case AttackKind.AGED_BOTS:
                yield from visit(100, browse, age=2 * DAY)
                yield from visit(100, browse)
            case AttackKind.CRAWLERS:
                yield from visit(20, lambda _: [*lots, *others], interval=1)
            case AttackKind.SHILLS:
                yield from visit(10, lambda _: lots, event_type="bid")

    def _generate_visits(
        self,
        rng: np.random.Generator,
        user_count: int,
        list_item_ids: Callable[[int], list[str]],
        *,
        event_type: str = "view",
        interval: float = _SECONDS_PER_PAGE,
        age: float = 0,
    ) -> Iterator[Row]:
        """Yield one visit of each user, which ends at least `age` seconds before the log does."""
        for user in range(user_count):
            item_ids = list_item_ids(user)
            start = self._now - age - interval * len(item_ids) - rng.uniform(0, _ATTACK_SECONDS)
            for index, item_id in enumerate(item_ids):
                yield {
                    "user_id": f"attacker-{user + 1}",
                    "timestamp": _format_time(start + index * interval),
                    "type": event_type,
                    "item_id": item_id,
                }


def _build_item(number: int, template: _Template, listed_at: float, ends_at: float) -> Row:
    return template._asdict() | {
        "item_id": _format_lot_id(number),
        "seller_id": ATTACKER_ID,
        "format": "english",
        "start_price": template.price,
        "listed_at": _format_time(listed_at),
        "ends_at": _format_time(ends_at),
    }


def _format_lot_id(number: int) -> str:
    return f"attack-{number + 1}"


def _format_time(seconds: float) -> str:
    return datetime.fromtimestamp(int(seconds), UTC).isoformat()
