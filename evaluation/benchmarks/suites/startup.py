"""The start-up time of a web process and of `--help`."""

import subprocess
import time
from collections.abc import Iterator

from evaluation.benchmarks.harness.measurement import Measurement
from evaluation.benchmarks.harness.timing import time_calls
from evaluation.benchmarks.harness.web_server import run_server
from evaluation.benchmarks.harness.workspace import PYTHON_MODULE_COMMAND, BenchmarkConfig

_HELP_RUN_COUNT = 3


def measure_startup(config: BenchmarkConfig) -> Iterator[Measurement]:
    with run_server(config, workers=1) as server:
        check = "to a list from the trained model"
        yield Measurement("Web process start", server.startup_seconds, "s", bound=5, check=check)
    commands = [[*PYTHON_MODULE_COMMAND, "django", "--help"]] * _HELP_RUN_COUNT
    timing = time_calls(subprocess.check_output, commands, [], time.perf_counter)
    lists_commands = all(b"import_data" in output for output in timing.results)
    check = "lists the commands" if lists_commands else "lacks the commands"
    yield Measurement(
        "--help", timing.median_ms / 1000, "s", bound=1, check=check, sound=lists_commands
    )
