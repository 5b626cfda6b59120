"""The benchmark's working directory. Only the subprocesses started here open a database."""

import fcntl
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from evaluation.simulator.size import SIZES, Size

PYTHON_MODULE_COMMAND = [sys.executable, "-P", "-m"]
STAGES = ("data", "database", "model", "words")  # each depends on the preceding ones
# These variables could point at the user's own servers or files, or disable plain loopback HTTP.
_EXCLUDED_ENV_PREFIXES = (
    "DATABASE_URL",
    "BROKER_URL",
    "PG",
    "CELERY_",
    "PROMETHEUS_",
    "GRANIAN_",
    "AUCTION_RECS_S3_",
    "AUCTION_RECS_TLS_PROXY",
    "AUCTION_RECS_AUTO_MIGRATE",
    "AUCTION_RECS_DEBUG",
)
_SOURCE_ROOT = Path(__file__).resolve().parents[3]


class BenchmarkError(Exception):
    """The benchmark cannot continue. The message is shown to the user."""


@dataclass(frozen=True)
class BenchmarkConfig:
    """The options of one benchmark run, and the paths that follow from them."""

    workspace: str
    size: str = "demo"
    scale: float = 1
    events_per_user: float = 1
    data_directory: str = ""  # existing output of `simulate`; empty to simulate in the workspace
    seconds: float = 3  # duration of each phase of HTTP load
    rate: float = 500  # requests per second at which latency is measured
    workers: int = 2  # web processes
    uses_copy: bool = False  # whether `home` is the disposable copy that `copy_home` makes

    @property
    def name(self) -> str:
        scale = "" if self.scale == 1 else f"-x{self.scale:g}"
        events = "" if self.events_per_user == 1 else f"-events-x{self.events_per_user:g}"
        return self.size + scale + events

    @property
    def marketplace_size(self) -> Size:
        return SIZES[self.size].scaled(self.scale, events_per_user=self.events_per_user)

    @property
    def directory(self) -> Path:
        return Path(self.workspace) / self.name

    @property
    def home(self) -> Path:
        """The subprocesses' AUCTION_RECS_HOME."""
        return self.directory / ("copy" if self.uses_copy else "home")

    @property
    def stage_records(self) -> dict[str, Any]:
        """The record of each completed stage, by its name in `STAGES`."""
        path = self.directory / "build.json"
        return json.loads(path.read_bytes()) if path.exists() else {}

    def save_stage_records(self, records: dict[str, Any]) -> None:
        temporary_path = self.directory / "build.draft"
        temporary_path.write_text(json.dumps(records, indent=1))
        temporary_path.replace(self.directory / "build.json")

    def build_environment(self) -> dict[str, str]:
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(_EXCLUDED_ENV_PREFIXES)
        }
        python_path = filter(None, [str(_SOURCE_ROOT), inherited.get("PYTHONPATH")])
        return inherited | {
            "AUCTION_RECS_HOME": str(self.home),
            "DJANGO_SETTINGS_MODULE": "auction_recs.settings",
            "PYTHONPATH": os.pathsep.join(python_path),
        }

    def run_task(self, task: str, *arguments: str) -> Any:
        """Run `task` of `subprocess_main` in a new process, and return its decoded JSON result."""
        with NamedTemporaryFile(dir=self.directory) as result_file:
            command = [
                *PYTHON_MODULE_COMMAND,
                f"{__package__}.subprocess_main",
                json.dumps(asdict(self)),
                result_file.name,
                task,
                *arguments,
            ]
            process = subprocess.run(command, env=self.build_environment(), check=False)
            if process.returncode:
                description = " ".join([task, *arguments])
                raise BenchmarkError(f"`{description}` exited with status {process.returncode}.")
            return json.load(result_file)


@contextmanager
def lock_workspace(config: BenchmarkConfig) -> Iterator[None]:
    """Lock `config.directory`. Refuse one that is locked, or holds files of another program."""
    lock_path = config.directory / "benchmark.lock"
    config.directory.mkdir(parents=True, exist_ok=True)
    if not lock_path.exists() and any(config.directory.iterdir()):
        raise BenchmarkError(
            f"{config.directory} is not empty and was not created by the benchmark. "
            "Choose another --workspace."
        )
    with lock_path.open("a") as lock_file:
        try:
            fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BenchmarkError(f"Another benchmark is running in {config.directory}.") from None
        yield


def build_workspace(config: BenchmarkConfig, rebuild_from: str | None = None) -> None:
    """Build the missing stages, and rebuild the stage `rebuild_from` and all later ones.

    `rebuild_from="index"` rebuilds only the index.
    """
    reused_stages = STAGES[: STAGES.index(rebuild_from)] if rebuild_from in STAGES else STAGES
    records = {
        stage: record for stage, record in config.stage_records.items() if stage in reused_stages
    }
    if config.data_directory and records and records["data"]["folder"] != config.data_directory:
        raise BenchmarkError(
            f"{config.directory} was built from {records['data']['folder']}. "
            "Add `--rebuild data`, or choose another --workspace."
        )
    config.save_stage_records(records)
    for stage in STAGES:
        if stage not in records:
            if stage == "database" and config.home.exists():
                shutil.rmtree(config.home)  # a resumed import would be timed as a complete one
            records[stage] = config.run_task("build", stage)
            config.save_stage_records(records)
    if rebuild_from == "index":
        config.run_task("compact")


@contextmanager
def copy_home(config: BenchmarkConfig) -> Iterator[BenchmarkConfig]:
    """Yield a config whose home is a temporary copy.

    PostgreSQL is stopped between tasks, so its files are consistent.
    """
    if any(config.home.glob("servers/*/data/postmaster.pid")):
        raise BenchmarkError(f"The database in {config.home} is in use, so it cannot be copied.")
    copy = replace(config, uses_copy=True)
    shutil.rmtree(copy.home, ignore_errors=True)
    try:
        # Unlike shutil, cp preserves the owner of the database's files.
        subprocess.run(["cp", "-a", config.home, copy.home], check=True)  # noqa: S607
        yield copy
    finally:
        shutil.rmtree(copy.home, ignore_errors=True)
