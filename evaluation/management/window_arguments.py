"""The options of the commands that replay a sample of one test window."""

from argparse import ArgumentParser
from functools import partial
from pathlib import Path

from evaluation.management.commands.evaluate import parse_timestamp
from evaluation.management.outputs import add_output_arguments
from evaluation.replay.protocol import ReplayProtocol


def add_window_arguments(parser: ArgumentParser, *, sample_size: int, sample_unit: str) -> None:
    parser.add_argument(
        "data", nargs="?", type=Path, metavar="DATA", help="a data directory; needs no database"
    )
    parser.add_argument("--test-start", type=parse_timestamp, metavar="DATE", required=True)
    add_count = partial(parser.add_argument, type=int, metavar="N")
    add_count("--test-days", default=ReplayProtocol.test_days, help="default: %(default)s")
    add_count("--sample", default=sample_size, help=f"{sample_unit} (default: %(default)s)")
    add_output_arguments(parser, has_report=False)
