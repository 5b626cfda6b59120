"""Runs the code blocks of the manual."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support.processes import REPOSITORY_ROOT, build_node_environment

_INTERPRETERS = {"sh": ["sh", "-ec"], "python": [sys.executable, "-c"]}


def list_snippets(page_name, *languages):
    """Return (language, code) for each block of docs/`page_name` in one of `languages`."""
    text = (REPOSITORY_ROOT / "docs" / page_name).read_text()
    pattern = rf"^```({'|'.join(languages)})\n(.*?)^```"
    return re.findall(pattern, text, re.MULTILINE | re.DOTALL)


class SnippetRunner:
    """Runs commands in `directory`, with URL and KEY set for the server of `api`."""

    def __init__(self, api, directory):
        assert api.url.startswith("http://127.0.0.1:")
        self.directory = directory
        self.environment = build_node_environment() | {
            "URL": api.url,
            "KEY": api.key,
            "PYTHONPATH": os.pathsep.join([str(REPOSITORY_ROOT), str(directory)]),
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]),
            "npm_config_offline": "true",
        }

    def run_command(self, *command):
        """Return the standard output."""
        process = subprocess.run(
            command,
            cwd=self.directory,
            env=self.environment,
            capture_output=True,
            text=True,
            check=False,
        )
        assert process.returncode == 0, process.stdout + process.stderr
        return process.stdout

    def run_snippet(self, language, code):
        """A Python block whose first line is `# NAME.py` is saved for later blocks to import."""
        if module := re.match(r"# (\w+\.py)\n", code):
            (self.directory / module[1]).write_text(code)
            return ""
        return self.run_command(*_INTERPRETERS[language], code)
