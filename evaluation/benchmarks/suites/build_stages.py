"""Import and training times, as recorded when the workspace was built."""

from collections.abc import Iterator

from evaluation.benchmarks.harness.measurement import Measurement
from evaluation.benchmarks.harness.workspace import BenchmarkConfig

MIN_IMPORT_EVENTS_PER_SECOND = 100_000
MAX_TRAINING_SECONDS = 900
MAX_TRAINING_MB = 6000


def report_build(config: BenchmarkConfig) -> Iterator[Measurement]:
    database = config.stage_records["database"]
    origin = f"from the build of {database['on']}"
    yield Measurement(
        "Whole import, events",
        database["events"] / database["seconds"],
        "events/s",
        bound=MIN_IMPORT_EVENTS_PER_SECOND,
        check=f"{database['listings']:,} listings in the same time; "
        f"{database['rejected']:,} rejected",
        sound=not database["rejected"],
    )
    yield Measurement("Whole import, time", database["seconds"], "s", check=origin)
    yield Measurement("Whole import, peak memory", database["peak_mb"], "MB", check=origin)

    model = config.stage_records["model"]
    origin = f"from the build of {model['on']}"
    check = f"{', '.join(model['recommenders'])}; {origin}"
    yield Measurement(
        "Training, time", model["seconds"], "s", bound=MAX_TRAINING_SECONDS, check=check
    )
    yield Measurement(
        "Training, peak memory", model["peak_mb"], "MB", bound=MAX_TRAINING_MB, check=origin
    )
