"""The output options that the evaluation commands share."""

import json
from argparse import ArgumentParser
from collections.abc import Callable, Mapping
from functools import partial
from typing import IO, Any

from recommender.management.arguments import parse_output_path

type Writer = Callable[[IO[str]], object]


def add_output_arguments(
    parser: ArgumentParser,
    *,
    has_report: bool = True,
    csv_option: tuple[str, str] = ("--lists", "write every list"),
) -> None:
    """`csv_option` is the name and the help of the option for the CSV file."""
    add_argument = partial(parser.add_argument, type=parse_output_path)
    add_argument(csv_option[0], metavar="CSV", help=csv_option[1])
    add_argument("--json", metavar="FILE", help="write every metric")
    if has_report:
        add_argument("--report", metavar="HTML", help="write a report with charts")


def write_outputs(
    options: Mapping[str, Any],
    summary: object,
    *,
    write_lists: Writer,
    render_report: Callable[[], str] | None = None,
) -> None:
    """Write each file that the command's `options` name. Call it only after a successful run."""
    writers: dict[str, Writer] = {
        "lists": write_lists,
        "json": lambda file: json.dump(summary, file, indent=2, allow_nan=False),
    }
    if render_report:
        writers["report"] = lambda file: file.write(render_report())
    for option, write in writers.items():
        if path := options[option]:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("w", encoding="utf-8", newline="") as file:
                write(file)
