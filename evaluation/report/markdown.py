"""Joins the `--json` files of several replays into Markdown tables, one column per file."""

import argparse
import json
import sys
from pathlib import Path

from evaluation.replay.summary import RECALL_METRICS
from evaluation.report.tables import TextTable, build_comparison_table


def format_markdown_table(table: TextTable) -> str:
    """Format `table` with all columns but the first aligned right."""
    alignments = ["---", *["--:"] * (len(table.header) - 1)]
    return "".join(f"| {' | '.join(row)} |\n" for row in [table.header, alignments, *table.rows])


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument(
        "--metrics", default=",".join(RECALL_METRICS[:2]), help="default: %(default)s"
    )
    options = parser.parse_args(arguments)
    has_unique_stems = len({file.stem for file in options.files}) == len(options.files)
    summaries = {
        file.stem if has_unique_stems else str(file): json.loads(file.read_bytes())
        for file in options.files
    }
    tables = (build_comparison_table(summaries, metric) for metric in options.metrics.split(","))
    sys.stdout.write("\n".join(map(format_markdown_table, tables)))


if __name__ == "__main__":
    main()
