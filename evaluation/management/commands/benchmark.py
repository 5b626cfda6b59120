"""`auction-recs benchmark`. This process opens no database: see `harness.workspace`."""

import math
from argparse import ArgumentTypeError
from contextlib import nullcontext
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandError, CommandParser

from evaluation.benchmarks.harness import results
from evaluation.benchmarks.harness.measurement import Measurement
from evaluation.benchmarks.harness.results import BenchmarkResult
from evaluation.benchmarks.harness.suite_registry import DEFAULT_SUITES, SUITES
from evaluation.benchmarks.harness.workspace import (
    STAGES,
    BenchmarkConfig,
    BenchmarkError,
    build_workspace,
    copy_home,
    lock_workspace,
)
from evaluation.simulator.size import SIZES

_DEMO_LOAD_SECONDS = 1
_LOAD_SECONDS = 2.5


def parse_positive_float(text: str) -> float:
    value = float(text)
    if not 0 < value < math.inf:
        raise ArgumentTypeError(f"must be finite and > 0, got {text}")
    return value


def parse_suite_names(text: str) -> list[str]:
    """Parse comma-separated names, and return them in the order of `SUITES`."""
    names = [name.strip() for name in text.split(",")]
    if unknown_names := [name for name in names if name not in SUITES]:
        raise ArgumentTypeError(f"{unknown_names[0]!r} is not one of {', '.join(SUITES)}")
    return [name for name in SUITES if name in names]


def parse_directory(text: str) -> str:
    if not Path(text).is_dir():
        raise ArgumentTypeError(f"{text} is not a directory")
    return str(Path(text).resolve())


def parse_path_in_existing_directory(text: str) -> Path:
    """Check an output path now, so that a long run does not fail when it writes its results."""
    parse_directory(str(Path(text).parent))
    return Path(text)


class Command(BaseCommand):
    help = "Measures the product against its baselines, on simulated data in a separate home."
    requires_system_checks = ()

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--size", choices=SIZES, default="demo", help="default: demo")
        add_float = partial(parser.add_argument, type=parse_positive_float, metavar="F")
        add_float("--scale", default=1, help="multiplies the size's listings, users and events")
        add_float("--events-per-user", default=1, help="multiplies the events of each user")
        add_float(
            "--rate",
            default=BenchmarkConfig.rate,
            help="requests per second at which latency is measured (default: %(default)s)",
        )
        add_float(
            "--seconds",
            help="duration of each phase of HTTP load "
            f"(default: {_DEMO_LOAD_SECONDS} for demo, else {_LOAD_SECONDS})",
        )
        parser.add_argument(
            "--only",
            type=parse_suite_names,
            default=DEFAULT_SUITES,
            metavar="SUITE,...",
            help=", ".join(SUITES),
        )
        parser.add_argument(
            "--workspace", type=Path, metavar="DIR", help="default: benchmark/ in the cache"
        )
        parser.add_argument(
            "--data", type=parse_directory, metavar="DIR", help="existing output of `simulate`"
        )
        parser.add_argument(
            "--rebuild", choices=[*STAGES, "index"], help="rebuild this stage and all later ones"
        )
        parser.add_argument(
            "--combine",
            nargs="+",
            type=Path,
            metavar="JSON",
            help="report these saved runs instead",
        )
        add_output = partial(
            parser.add_argument, type=parse_path_in_existing_directory, metavar="FILE"
        )
        add_output("--json", help="write the measurements here")
        add_output("--markdown", help="write the table here")
        add_output("--chart", help="write the SVG chart here")

    def handle(self, *args: Any, **options: Any) -> None:
        if options["combine"] and options["json"]:
            raise CommandError("--json cannot be used with --combine; use --markdown or --chart.")
        try:
            if options["combine"]:
                runs = [_read_result(path) for path in options["combine"]]
            else:
                runs = [_run_benchmark(options)]
            self._print_table(runs)
            _write_outputs(runs, options)
        except (BenchmarkError, OSError, ValueError) as error:
            raise CommandError(error) from error
        if failed_names := [row.name for run in runs for row in run.rows if not row.sound]:
            raise CommandError(f"These failed their checks: {'; '.join(failed_names)}.")

    def _print_table(self, runs: list[BenchmarkResult]) -> None:
        header, rows = results.build_table(runs)
        widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
        self.stdout.write(results.format_caption(runs))
        for cells in (header, *rows):
            self.stdout.write("  ".join(map(str.ljust, cells, widths, strict=True)).rstrip())


def _write_outputs(runs: list[BenchmarkResult], options: dict[str, Any]) -> None:
    if path := options["json"]:
        path.write_text(runs[0].to_json(), encoding="utf-8")
    if path := options["markdown"]:
        path.write_text(results.format_markdown(runs), encoding="utf-8")
    if path := options["chart"]:
        path.write_text(results.render_chart(runs), encoding="utf-8")


def _read_result(path: Path) -> BenchmarkResult:
    try:
        return BenchmarkResult.from_json_file(path)
    except (KeyError, TypeError, ValueError) as error:
        raise BenchmarkError(f"{path} was not written by `benchmark --json`.") from error


def _run_benchmark(options: dict[str, Any]) -> BenchmarkResult:
    default_seconds = _DEMO_LOAD_SECONDS if options["size"] == "demo" else _LOAD_SECONDS
    config = BenchmarkConfig(
        workspace=str((options["workspace"] or settings.CACHE_DIR / "benchmark").resolve()),
        size=options["size"],
        scale=options["scale"],
        events_per_user=options["events_per_user"],
        data_directory=options["data"] or "",
        seconds=options["seconds"] or default_seconds,
        rate=options["rate"],
    )
    _ = config.marketplace_size  # raises ValueError for too small a scale, before any file exists
    with lock_workspace(config):
        build_workspace(config, options["rebuild"])
        measurements = _run_suites(config, options["only"])
    database = config.stage_records["database"]
    return BenchmarkResult(
        name=config.name,
        live_listings=database["live_listings"],
        events=database["events"],
        machine=results.describe_machine(),
        rows=measurements,
    )


def _run_suites(config: BenchmarkConfig, suite_names: list[str]) -> list[Measurement]:
    """Run each process group of `suite_names` in a subprocess."""
    measurements: list[Measurement] = []
    for _, group in groupby(suite_names, lambda name: SUITES[name].process_group):
        names = list(group)
        needs_copy = SUITES[names[0]].needs_copy
        with copy_home(config) if needs_copy else nullcontext(config) as group_config:
            measurements += [Measurement(**row) for row in group_config.run_task("measure", *names)]
    return measurements
