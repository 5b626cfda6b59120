"""The entry point of `BenchmarkConfig.run_task`, with Django set up for the workspace's home."""

import json
import logging
import sys
import time
from dataclasses import asdict
from pathlib import Path

import django
from django.conf import settings
from django.utils.module_loading import import_string

from evaluation.benchmarks.harness.measurement import Measurement
from evaluation.benchmarks.harness.suite_registry import SUITES, SUITES_PACKAGE
from evaluation.benchmarks.harness.workspace import BenchmarkConfig, BenchmarkError

logger = logging.getLogger(__name__)


def _run_suites(config: BenchmarkConfig, names: list[str]) -> list[Measurement]:
    from evaluation.benchmarks.harness.database_state import isolate_writes, reopen_listings

    reopen_listings(config)
    measurements: list[Measurement] = []
    for name in names:
        started_at = time.monotonic()
        try:
            with isolate_writes(config):
                run_suite = import_string(f"{SUITES_PACKAGE}.{SUITES[name].function_path}")
                measurements += run_suite(config)
        except Exception as error:
            logger.exception("The suite %s failed", name)  # the remaining suites still run
            measurements.append(Measurement(name, 0, "", check=f"failed: {error!r}", sound=False))
        sys.stderr.write(f"Measured {name} in {time.monotonic() - started_at:.0f} s\n")
    return measurements


def main(config_json: str, result_path: str, task: str, *arguments: str) -> None:
    """Run `task` with `arguments`, and write its result to `result_path` as JSON."""
    config = BenchmarkConfig(**json.loads(config_json))
    django.setup()
    if settings.DATABASE_URL or config.home.resolve() != settings.HOME_DIR:
        raise BenchmarkError(
            f"DATABASE_URL must be unset, and AUCTION_RECS_HOME must be {config.home}."
        )
    from evaluation.benchmarks.harness import database_state, stages

    result: object = None
    if task == "build":
        result = stages.build_stage(config, *arguments)
    elif task == "retrain":
        result = stages.time_training(*arguments)
    elif task == "scrub":
        database_state.scrub_without_pauses()
    elif task == "compact":
        database_state.rebuild_index(config)
    else:
        result = [asdict(measurement) for measurement in _run_suites(config, list(arguments))]
    # `default` converts NumPy scalars.
    Path(result_path).write_text(json.dumps(result, default=lambda scalar: scalar.item()))


if __name__ == "__main__":
    main(*sys.argv[1:])
