"""Results and lists as CSV."""

import csv
from collections.abc import Mapping
from typing import TYPE_CHECKING

from evaluation.replay.protocol import format_timestamp
from evaluation.replay.summary import ReplaySummary
from recommender.files.formula_escaping import escape_formula

if TYPE_CHECKING:
    from _typeshed import SupportsWrite

    from recommender.core.context.ranking_request import RankingRequest


def write_results(summary: ReplaySummary, file: SupportsWrite[str]) -> None:
    """Write a row for each recommender and metric, with its 95% interval if it has one."""
    writer = csv.writer(file)
    writer.writerow(["recommender", "metric", "value", "low", "high"])
    for name, values in summary["results"].items():
        for metric, value in values.items():
            interval = summary["intervals"][name].get(metric) or (None, None)
            writer.writerow([name, metric, value, *interval])


class ListWriter:
    """Writes a row to `file` for each recommended item. `user_ids` maps user keys to ids."""

    def __init__(self, file: SupportsWrite[str], user_ids: Mapping[int, str]) -> None:
        self._user_ids = user_ids
        self._writer = csv.writer(file, lineterminator="\n")
        self._writer.writerow(["recommender", "user_id", "requested_at", "rank", "item_id"])

    def write_list(self, recommender: str, request: RankingRequest, item_ids: list[str]) -> None:
        user_id = escape_formula(self._user_ids[request.user])
        requested_at = format_timestamp(request.now)
        self._writer.writerows(
            (recommender, user_id, requested_at, rank, escape_formula(item_id))
            for rank, item_id in enumerate(item_ids, 1)
        )
