"""Runs the `auction-recs` command in an isolated home, and finds its processes."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support.processes import REPOSITORY_ROOT
from tests.support.waiting import wait_until

TIMEOUT_SECONDS = 300


class Installation:
    def __init__(self, home, **environment):
        self.home = home
        self.environment = {
            **os.environ,
            "AUCTION_RECS_HOME": str(home),
            "DJANGO_SETTINGS_MODULE": "auction_recs.settings",
            **environment,
        }

    def build_command(self, *arguments):
        return [sys.executable, REPOSITORY_ROOT / "manage.py", *arguments]

    def run_command(self, *arguments):
        return subprocess.run(
            self.build_command(*arguments),
            env=self.environment,
            capture_output=True,
            text=True,
            timeout=TIMEOUT_SECONDS,
            check=False,
        )

    def run_in_shell(self, code):
        """Run `code` in the Django shell and return its output."""
        result = self.run_command("shell", "--verbosity=0", "--command", code)
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    @contextmanager
    def start_site(self, *arguments):
        """Run `up` with `arguments`, yield a `RunningSite` once it is ready, then stop it."""
        output_path = self.home.with_name(f"{self.home.name}.output")
        command = self.build_command("up", "--port=0", *arguments)
        with (
            output_path.open("w") as output,
            subprocess.Popen(
                command, env=self.environment, stdout=output, stderr=output
            ) as process,
        ):
            try:
                wait_until(
                    lambda: "Ctrl-C" in output_path.read_text() or process.poll() is not None,
                    timeout=TIMEOUT_SECONDS,
                )
                assert process.poll() is None, output_path.read_text()
                yield RunningSite(process, output_path.read_text())
            finally:
                process.terminate()

    def find_process_ids(self, pattern=""):
        """Return the ids of this home's processes whose command line matches `pattern`."""
        marker = f"AUCTION_RECS_HOME={self.home}\0".encode()
        process_ids = []
        for process_directory in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                command = (process_directory / "cmdline").read_bytes().replace(b"\0", b" ").decode()
                if (
                    command
                    and re.search(pattern, command)
                    and self._owns_process(process_directory, marker)
                ):
                    process_ids.append(int(process_directory.name))
        return sorted(process_ids)

    def _owns_process(self, process_directory, marker):
        # Servers overwrite their environment with a title, and root may be unable to read
        # another user's, so a process also counts when its parent does.
        with suppress(PermissionError):
            if marker in (process_directory / "environ").read_bytes():
                return True
        parent_id = re.search(r"PPid:\s+(\d+)", (process_directory / "status").read_text())[1]
        return parent_id != "0" and self._owns_process(
            process_directory.with_name(parent_id), marker
        )


class RunningSite:
    def __init__(self, process, output):
        self.process = process
        self.output = output
        self.url = re.search(r"^Ready: (http://127\.0\.0\.1:\d+)/$", output, re.MULTILINE)[1]
        curl = re.search(r"^curl .*", output, re.MULTILINE)[0]
        # The shell expands the arguments, as it does when the line is pasted.
        script = f'curl() {{ printf "%s\\n" "$@"; }}; {curl}'
        arguments = subprocess.check_output(["/bin/sh", "-c", script], text=True)
        _, header, self.example_url = arguments.splitlines()
        self.headers = dict([header.split(": ")])


def is_running(pid):
    with suppress(OSError):
        return bool(Path(f"/proc/{pid}/cmdline").read_bytes())
    return False
