import os
import resource
from argparse import ArgumentParser
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any

from django.core.management import BaseCommand, CommandError

from auction_recs.embedded.programs import find_available_port
from auction_recs.management.server_arguments import add_server_arguments, check_worker_count
from auction_recs.server.prefork import CrashLoopError, Target, run_processes
from auction_recs.server.startup import finish_startup, load_application


class Command(BaseCommand):
    help = "Run the web server alone, as on a web node of a larger deployment."
    requires_system_checks = ()  # they would import the metrics before their directory is set

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_server_arguments(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        check_worker_count(options["workers"])
        port = find_available_port(options["host"], options["port"])
        _, max_open_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max_open_files, max_open_files))
        with TemporaryDirectory(prefix="auction-recs-metrics-") as metrics_directory:
            os.environ.setdefault("PROMETHEUS_MULTIPROC_DIR", metrics_directory)
            try:
                self.run_server(options["host"], port, options["workers"])
            except CrashLoopError as error:
                raise CommandError(error) from error

    def run_server(self, host: str, port: int, worker_count: int) -> None:
        application = load_application()
        from auction_recs.server.backend import create_backend_listener, run_backend
        from auction_recs.server.frontend import run_frontend

        self.stdout.write(f"Starting on {host} port {port}")
        self.stdout.flush()
        finish_startup()
        with create_backend_listener() as listener:
            backend_address = os.fsdecode(listener.getsockname())
            frontend = partial(run_frontend, application, host, port, backend_address)
            targets: dict[str, Target] = {
                f"frontend-{index}": frontend for index in range(worker_count)
            }
            run_processes(targets | {"backend": partial(run_backend, application, listener)})
