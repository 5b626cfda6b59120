"""Benchmark results as JSON, tables and charts."""

import json
import os
import platform
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Self

from evaluation.benchmarks.harness.measurement import Measurement
from evaluation.report.markdown import format_markdown_table
from evaluation.report.tables import MISSING_VALUE, TextTable
from recommender.charts.figures import Bar, render_bar_chart
from recommender.charts.svg import format_number

_TARGET_LABELS = {True: "met", False: "missed", None: ""}


@dataclass(frozen=True)
class BenchmarkResult:
    """One run's measurements. The field names are keys in the output of `benchmark --json`."""

    name: str
    live_listings: int
    events: int
    machine: str
    rows: list[Measurement]

    @classmethod
    def from_json_file(cls, path: Path) -> Self:
        data = json.loads(path.read_bytes())
        measurements = [
            Measurement(**{field.name: row[field.name] for field in fields(Measurement)})
            for row in data["rows"]
        ]
        return cls(**{**data, "rows": measurements})

    def to_json(self) -> str:
        rows = [asdict(row) | {"ratio": row.ratio, "met": row.meets_target} for row in self.rows]
        return json.dumps(asdict(self) | {"rows": rows}, indent=1)

    @property
    def size_label(self) -> str:
        return f"{self.live_listings:,} listings, {self.events:,} events"


def describe_machine() -> str:
    cpu_match = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cpu_model = cpu_match[1] if cpu_match else platform.machine()
    memory_gb = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 1e9
    return (
        f"{len(os.sched_getaffinity(0))} cores of {cpu_model}, "
        f"{memory_gb:.0f} GB, Python {platform.python_version()}"
    )


def format_caption(runs: Sequence[BenchmarkResult]) -> str:
    size = f": {runs[0].size_label}" if len(runs) == 1 else ""
    if len(runs) == 1 and runs[0].name != "thesis":
        size += " (the targets are set for the thesis size)"
    machines = dict.fromkeys(run.machine for run in runs)
    return f"Simulated data{size}. {'; '.join(machines)}."


def build_table(runs: Sequence[BenchmarkResult]) -> TextTable:
    """Compare a single run with its baselines and targets, or several runs with each other."""
    if len(runs) == 1:
        header = ["What", "Product", "Baseline", "Ratio", "Target", "Result", "Check"]
        return TextTable(header, [_format_row(row) for row in runs[0].rows])
    table_rows = [
        [name, *(_format_quantity(row.value, row.unit) if row else MISSING_VALUE for row in rows)]
        for name, rows in _group_by_name(runs).items()
    ]
    return TextTable(["What", *(run.size_label for run in runs)], table_rows)


def format_markdown(runs: Sequence[BenchmarkResult]) -> str:
    return f"{format_caption(runs)}\n\n{format_markdown_table(build_table(runs))}"


def render_chart(runs: Sequence[BenchmarkResult]) -> str:
    """Return an SVG of a single run's speed-ups, or of several runs' request times."""
    return _render_speedups(runs[0]) if len(runs) == 1 else _render_request_times(runs)


def _render_speedups(run: BenchmarkResult) -> str:
    rows = [row for row in run.rows if row.ratio and (row.least_ratio or 0) > 1]
    series = {
        "measured": [Bar(row.ratio or 0) for row in rows],
        "target": [Bar(row.least_ratio or 0) for row in rows],
    }
    title = f"Speed at {run.live_listings:,} simulated listings"
    groups = [row.name for row in rows]
    return render_bar_chart(title, groups, series, "times as fast as the baseline")


def _render_request_times(runs: Sequence[BenchmarkResult]) -> str:
    rows_by_name = _group_by_name(runs)
    names = [name for name in rows_by_name if name.startswith("Request, ")]
    series = {}
    for index, run in enumerate(runs):
        rows = (rows_by_name[name][index] for name in names)
        series[run.size_label] = [Bar(row.value) if row else None for row in rows]
    return render_bar_chart("Request time as the simulated marketplace grows", names, series, "ms")


def _group_by_name(runs: Sequence[BenchmarkResult]) -> dict[str, list[Measurement | None]]:
    """Return each run's measurement of each name, or None where a run lacks it."""
    lookups = [{row.name: row for row in run.rows} for run in runs]
    names = dict.fromkeys(name for lookup in lookups for name in lookup)
    return {name: [lookup.get(name) for lookup in lookups] for name in names}


def _format_quantity(value: float, unit: str) -> str:
    return f"{format_number(value)} {unit}" if unit else MISSING_VALUE


def _format_row(row: Measurement) -> list[str]:
    targets = []
    if row.bound is not None:
        targets.append(f"{'≥' if row.is_rate else '≤'} {_format_quantity(row.bound, row.unit)}")
    if row.least_ratio is not None:
        targets.append(f"≥ {format_number(row.least_ratio)}×")
    return [
        row.name,
        _format_quantity(row.value, row.unit),
        "" if row.baseline is None else f"{format_number(row.baseline)} ({row.baseline_name})",
        "" if row.ratio is None else f"{format_number(row.ratio)}×",
        ", ".join(targets),
        _TARGET_LABELS[row.meets_target],
        row.check,
    ]
