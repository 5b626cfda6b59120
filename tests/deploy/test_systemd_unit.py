import re
import shlex
import subprocess
import sys
from pathlib import Path

from auction_recs.management.commands.up import Command
from tests.support.processes import REPOSITORY_ROOT
from tests.support.tools import require_tool

UNIT_PATH = REPOSITORY_ROOT / "deploy/auction-recs.service"


def test_systemd_accepts_the_unit_without_warnings(tmp_path):
    installed_path = tmp_path / UNIT_PATH.name
    bin_directory = str(Path(sys.executable).parent)
    installed_path.write_text(
        UNIT_PATH.read_text().replace("/opt/auction-recs/.venv/bin", bin_directory)
    )
    command = [require_tool("systemd-analyze"), "verify", installed_path]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    assert UNIT_PATH.name not in result.stderr  # an unknown key is only a warning


def test_up_accepts_the_units_arguments():
    _, command_name, *arguments = shlex.split(re.search("ExecStart=(.*)", UNIT_PATH.read_text())[1])
    assert command_name == "up"
    assert Command().create_parser("auction-recs", "up").parse_args(arguments).port == 8000
