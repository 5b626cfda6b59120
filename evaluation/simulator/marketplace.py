"""Runs the simulation period by period, and writes its files."""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
from numpy.random import Generator

from evaluation.simulator.actions import ACTION_DTYPE, concatenate_actions
from evaluation.simulator.attack_kinds import AttackKind
from evaluation.simulator.attacks import ATTACK_FILE_NAMES, AttackGenerator
from evaluation.simulator.buyers import Buyers
from evaluation.simulator.csv_tables import (
    BATCH_ROWS,
    iter_event_tables,
    iter_item_tables,
    write_csv,
)
from evaluation.simulator.description_generation import DescriptionGenerator
from evaluation.simulator.lots import Lots
from evaluation.simulator.market import Market
from evaluation.simulator.product_catalog import ProductCatalog
from evaluation.simulator.sessions import SessionTracker
from evaluation.simulator.size import DEFAULT_END, Size
from evaluation.simulator.text_generation import TextGenerator
from evaluation.simulator.visits import VisitGenerator
from recommender.core.structures.arrays import DAY, HOUR, Array
from recommender.files.folder import read_log

MARKER_FILE_NAME = "SIMULATED.md"
TABLE_NAMES = ("categories", "items", "events")
MIN_GZIP_ROWS = 1_000_000
PERIOD_SECONDS = int(4 * HOUR)  # listings are replenished, and buyers updated, once in each
PEAK_HOUR = 18  # UTC
TRAFFIC_AMPLITUDE = 0.6  # of the daily cycle, relative to the mean
INITIAL_EVENTS_PER_VISIT = 7  # a prior for the running estimate


class DirectoryInUseError(Exception):
    """The output directory contains tables that the simulator did not write."""


def simulate(
    output_directory: Path,
    size: Size,
    seed: int = 0,
    now: datetime = DEFAULT_END,
    attack: AttackKind | None = None,
) -> None:
    """Write a marketplace whose events end at `now`. The same arguments give the same bytes.

    An earlier simulation in `output_directory` is replaced. Any other table there raises
    DirectoryInUseError.
    """
    output_directory.mkdir(parents=True, exist_ok=True)
    existing_paths = [path for table in TABLE_NAMES for path in output_directory.glob(f"{table}*")]
    if existing_paths and not (output_directory / MARKER_FILE_NAME).exists():
        raise DirectoryInUseError(
            f"{output_directory} contains {existing_paths[0].name}, which is not simulated. "
            "Choose another directory."
        )
    # Write to a temporary directory first, so that an interrupted run leaves no partial table.
    with TemporaryDirectory(dir=output_directory, prefix=".simulating-") as temporary_name:
        temporary_directory = Path(temporary_name)
        _write_files(temporary_directory, size, seed, int(now.timestamp()))
        if attack:
            generator = AttackGenerator(read_log(temporary_directory), now.timestamp(), seed)
            generator.write_attack(temporary_directory, attack)
        for name in ATTACK_FILE_NAMES:
            (output_directory / name).unlink(missing_ok=True)
        for table in TABLE_NAMES:
            for suffix in (".csv", ".csv.gz"):
                (output_directory / f"{table}{suffix}").unlink(missing_ok=True)
        # The marker file is moved first.
        for path in sorted(temporary_directory.iterdir(), key=lambda p: p.name != MARKER_FILE_NAME):
            path.replace(output_directory / path.name)


def _write_files(directory: Path, size: Size, seed: int, end: int) -> None:
    rng, text_rng, description_rng = np.random.default_rng(seed).spawn(3)
    start = end - size.days * int(DAY)
    lots = Lots(ProductCatalog(size, rng), size, rng)
    market = Market(lots, size.live_listings, start, rng)
    buyers = Buyers(lots, size.users, rng)
    text = TextGenerator(lots, text_rng)
    suffix = ".csv.gz" if size.events + size.live_listings >= MIN_GZIP_ROWS else ".csv"
    event_batches = _merge_batches(_simulate_periods(market, buyers, size, start, rng))
    write_csv(directory / "categories.csv", [pa.Table.from_pylist(lots.catalog.categories)])
    # Consuming `event_batches` runs the simulation, so the items are written after the events.
    write_csv(directory / f"events{suffix}", iter_event_tables(event_batches, buyers, text))
    descriptions = DescriptionGenerator(lots, description_rng)
    write_csv(directory / f"items{suffix}", iter_item_tables(market, text, descriptions))
    (directory / MARKER_FILE_NAME).write_text(
        "# Simulated data\n\n"
        "No listing, seller, buyer or event here is real. Figures measured on these files say\n"
        "nothing about accuracy on a real marketplace.\n\n"
        f"Written by `auction-recs simulate` with seed {seed}, ending at "
        f"{datetime.fromtimestamp(end, UTC).isoformat()}:\n\n    {size}\n",
        encoding="utf-8",
    )


def _simulate_periods(
    market: Market, buyers: Buyers, size: Size, start: int, rng: Generator
) -> Iterator[Array]:
    """Yield each period's events in time order, drawing enough visits to total `size.events`."""
    period_starts = np.arange(start, start + size.days * int(DAY), PERIOD_SECONDS)
    days_from_peak = (period_starts + PERIOD_SECONDS / 2) / DAY - PEAK_HOUR / 24
    traffic = 1 + TRAFFIC_AMPLITUDE * np.cos(2 * np.pi * days_from_peak)
    cumulative_targets = size.events * np.cumsum(traffic) / traffic.sum()
    # From this period on, a user without events visits regardless, so that every user appears.
    first_visit_deadlines = rng.choice(len(period_starts), len(buyers), p=traffic / traffic.sum())
    visits = VisitGenerator(market, buyers, rng)
    sessions = SessionTracker(len(buyers))
    deferred_actions = np.zeros(0, dtype=ACTION_DTYPE)
    event_count = INITIAL_EVENTS_PER_VISIT
    visit_count = 1
    for period, now in enumerate(period_starts.tolist()):
        stop = now + PERIOD_SECONDS
        market.replenish_listings(now, stop)
        is_overdue = (first_visit_deadlines <= period) & (sessions.last_event_at == 0)
        overdue_users = np.flatnonzero(is_overdue)
        target_visits = round(
            (cumulative_targets[period] - event_count) * visit_count / event_count
        )
        drawn_users = buyers.draw_visitors(max(target_visits - len(overdue_users), 0), now)
        users = np.append(overdue_users, drawn_users)
        actions = concatenate_actions([deferred_actions, visits.generate_actions(users, now, stop)])
        deferred_actions = actions.compress(actions["time"] >= stop)
        result = market.process_actions(actions.compress(actions["time"] < stop), now, stop)
        buyers.apply_result(result, stop)
        event_count += len(result.events)
        visit_count += len(users)
        sessions.assign_sessions(result.events)
        yield result.events
    market.replace_final_sales(stop)


def _merge_batches(batches: Iterator[Array]) -> Iterator[Array]:
    """Concatenate consecutive `batches` until each, except the last, has BATCH_ROWS or more."""
    pending: list[Array] = []
    for batch in batches:
        if sum(map(len, pending)) >= BATCH_ROWS:
            yield concatenate_actions(pending)
            pending = []
        pending.append(batch)
    yield concatenate_actions(pending)
