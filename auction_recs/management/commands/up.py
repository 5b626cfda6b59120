import signal
import time
from argparse import ArgumentParser
from pathlib import Path
from typing import Any, BinaryIO

from django.conf import settings
from django.core.management import BaseCommand, CommandError

from auction_recs.database.schema import apply_migrations
from auction_recs.embedded import early_compilation, launcher
from auction_recs.embedded.attached_process import start_attached_process
from auction_recs.embedded.file_locks import try_file_lock
from auction_recs.embedded.preparation import PreparationRequest, run_preparation_subprocess
from auction_recs.embedded.programs import find_available_port
from auction_recs.embedded.startup_progress import Stage, StartupProgress
from auction_recs.home import create_private_directory
from auction_recs.management.server_arguments import add_server_arguments, check_worker_count
from auction_recs.startup_checks import check_services
from recommender.services.registry.text_model_cache import cache_text_model


class Command(BaseCommand):
    help = "Start the database, the broker, the web server, the workers and beat."

    def add_arguments(self, parser: ArgumentParser) -> None:
        source = parser.add_mutually_exclusive_group()
        source.add_argument("--demo", action="store_true", help="serve a simulated marketplace")
        source.add_argument("--data", type=Path, metavar="DIR", help="import and train on this")
        parser.add_argument(
            "--shift-to-now", action="store_true", help="move --data's times so that they end now"
        )
        add_server_arguments(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        if options["shift_to_now"] and not options["data"]:
            raise CommandError("--shift-to-now needs --data.")
        if options["data"] and not options["data"].exists():
            raise CommandError(f"--data: {options['data']} does not exist.")
        check_worker_count(options["workers"])
        for stop_signal in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop_signal, signal.default_int_handler)
        try:
            with self.lock_home():
                self.run_site(options)
        except KeyboardInterrupt:
            self.write_line("Stopped.")

    def run_site(self, options: dict[str, Any]) -> None:
        host = options["host"]
        progress = StartupProgress(time.monotonic())
        find_available_port(host, options["port"])  # fail before any slow step
        with start_attached_process(early_compilation.__name__):
            self.prepare_site(options, progress)
            address = launcher.ListenAddress(host, find_available_port(host, options["port"]))
            launcher.serve_until_interrupted(
                address,
                progress,
                worker_count=options["workers"],
                report=self.write_line,
                # Output that is not a terminal may be a log that others can read.
                show_secrets=self.stdout.isatty(),
                trains_in_background=options["demo"],
            )

    def prepare_site(self, options: dict[str, Any], progress: StartupProgress) -> None:
        has_data = options["demo"] or options["data"]
        with progress.show_stage(Stage.SERVERS):
            home = settings.HOME_DIR
            progress.report_step(f"Starting the database and the broker (home: {home})")
            launcher.start_servers()
            check_services()
            launcher.check_broker()
            apply_migrations()
            if not has_data:  # otherwise the training does it
                cache_text_model(progress.report_step)
        if has_data:
            data_path = options["data"] and str(options["data"])
            run_preparation_subprocess(
                PreparationRequest(progress.started_at, data_path, options["shift_to_now"])
            )

    def lock_home(self) -> BinaryIO:
        home = settings.HOME_DIR
        try:
            lock = try_file_lock(create_private_directory(home) / "up.lock")
        except OSError as error:
            raise CommandError(
                f"AUCTION_RECS_HOME must be a writable directory: {error}"
            ) from error
        if lock is None:
            raise CommandError(
                f"Another `up` is already running in {home}. "
                "Stop it, or set AUCTION_RECS_HOME to another directory."
            )
        return lock

    def write_line(self, text: str) -> None:
        self.stdout.write(text)
        self.stdout.flush()
