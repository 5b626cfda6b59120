"""`auction-recs simulate`."""

from argparse import ArgumentTypeError
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from evaluation.simulator.attack_kinds import AttackKind
from evaluation.simulator.size import DEFAULT_END, SIZES

MIN_YEAR = 1980
MAX_YEAR = 2200


def parse_seed(text: str) -> int:
    try:
        seed = int(text)
    except ValueError:
        raise ArgumentTypeError(f"must be an integer, got {text!r}") from None
    if seed < 0:
        raise ArgumentTypeError(f"must be >= 0, got {seed}")
    return seed


def parse_datetime(text: str) -> datetime:
    try:
        value = datetime.fromisoformat(text)
    except ValueError:
        raise ArgumentTypeError(f"must be an ISO 8601 date, got {text!r}") from None
    if not MIN_YEAR <= value.year <= MAX_YEAR:
        raise ArgumentTypeError(f"year must be from {MIN_YEAR} to {MAX_YEAR}, got {value.year}")
    return value if value.tzinfo else value.replace(tzinfo=UTC)


class Command(BaseCommand):
    help = "Write a simulated marketplace to a data directory."
    requires_system_checks = ()

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("output_directory", type=Path, metavar="DIR")
        parser.add_argument("--size", choices=SIZES, default="demo", help="default: demo")
        parser.add_argument("--seed", type=parse_seed, default=0, metavar="N", help="default: 0")
        parser.add_argument(
            "--end",
            type=parse_datetime,
            default=DEFAULT_END,
            metavar="DATE",
            help=f"end of the events, in UTC unless it has an offset (default: {DEFAULT_END:%F})",
        )
        parser.add_argument(
            "--attack",
            choices=[kind.value for kind in AttackKind],
            help="add a seller who games the lists in this way",
        )

    def handle(self, *args: Any, **options: Any) -> None:
        from evaluation.simulator.marketplace import DirectoryInUseError, simulate

        output_directory = options["output_directory"]
        attack = options["attack"] and AttackKind(options["attack"])
        size = SIZES[options["size"]]
        self.stdout.write(
            f"Simulating {size.live_listings:,} live listings, {size.users:,} users "
            f"and about {size.events:,} events..."
        )
        try:
            simulate(output_directory, size, options["seed"], options["end"], attack)
        except (DirectoryInUseError, OSError) as error:
            raise CommandError(error) from error
        self.stdout.write(f"Wrote {output_directory}")
