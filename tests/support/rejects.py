"""Imports files through the command or the upload form, and edits the rejects file."""

import csv
import io
from pathlib import Path

from django.core.management import CommandError, call_command

from recommender.models import Upload


def run_command(*arguments):
    """Return the output of a command, followed by its error if it failed."""
    output = io.StringIO()
    try:
        call_command(*map(str, arguments), stdout=output, stderr=output)
    except CommandError as error:
        output.write(f"CommandError: {error}")
    return output.getvalue()


def export_rejects(directory: Path):
    """Return the rows of the latest import's rejects file."""
    upload_id = Upload.objects.latest("pk").pk
    path = directory / f"exported-{upload_id}.csv"
    run_command("export_rejects", upload_id, path)
    return parse_csv(path.read_bytes())


def parse_csv(content: bytes):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline="")))


def write_rejects_csv(path: Path, rows, delimiter=",", encoding="utf-8"):
    with path.open("w", encoding=encoding, newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows)
    return path
