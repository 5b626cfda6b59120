"""Renders an evaluation of alternatives as text, tables, HTML and CSV."""

import csv
from collections.abc import Iterable
from typing import IO, NamedTuple

from django.template.loader import render_to_string
from django.utils.safestring import SafeString

from evaluation.alternatives.summary import AlternativesSummary, CaseList, ProtocolSummary
from evaluation.report.tables import MISSING_VALUE, TextTable, format_metric
from recommender.charts.figures import Bar, render_bar_chart
from recommender.files.formula_escaping import escape_formula

_PAPER_COVERAGE_GAIN = 0.43


class ReportSection(NamedTuple):
    protocol: str
    heading: str
    conclusion: str
    table: TextTable
    chart: SafeString


def build_sections(summary: AlternativesSummary) -> list[ReportSection]:
    """Return a section for each protocol in `summary`."""
    protocol_summaries = [summary, summary["clicks"]] if "clicks" in summary else [summary]
    return [
        ReportSection(
            protocol=protocol_summary["protocol"],
            heading=_format_heading(protocol_summary),
            conclusion=_format_conclusion(protocol_summary),
            table=_build_table(protocol_summary),
            chart=_render_chart(protocol_summary),
        )
        for protocol_summary in protocol_summaries
    ]


def render_html_report(summary: AlternativesSummary) -> str:
    context = {"title": f"Alternatives on {summary['source']}", "sections": build_sections(summary)}
    return render_to_string("report/alternatives.html", context)


def write_lists(lists: Iterable[CaseList], file: IO[str]) -> None:
    """Write `lists` to `file` as CSV, with one row for each listing."""
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["recommender", "query", "seed_item_id", "rank", "item_id"])
    writer.writerows(
        [name, escape_formula(query), escape_formula(seed_id), rank, escape_formula(item_id)]
        for name, query, seed_id, item_ids in lists
        for rank, item_id in enumerate(item_ids, 1)
    )


def _format_heading(summary: ProtocolSummary) -> str:
    if summary["protocol"] == "judgments":
        return f"Judgments: {summary['cases']:,} cases from {summary['queries']:,} test queries."
    return (
        f"Clicks: {summary['cases']:,} views after {summary['queries']:,} distinct searches; "
        f"{summary['cases_with_next_view']:,} were followed by a view of another listing."
    )


def _format_gain(gain: float | None) -> str:
    return MISSING_VALUE if gain is None else f"{gain:+.1%}"


def _format_conclusion(summary: ProtocolSummary) -> str:
    gain = summary["gain_over_sir"]["coverage"]
    if gain is None:
        return "No listing that sir offered had a word of the query, so there is no gain to state."
    bounds = summary["gain_intervals"]["coverage"]
    interval = f" (95% interval {' to '.join(map(_format_gain, bounds))})" if bounds else ""
    return (
        f"Against sir, nuq changed query coverage by {_format_gain(gain)}{interval}. "
        f"The paper reports {_PAPER_COVERAGE_GAIN:+.0%} on eBay's data."
    )


def _build_table(summary: ProtocolSummary) -> TextTable:
    gain_by_metric = summary["gain_over_sir"]
    rows = [
        [name, *(format_metric(means[metric]) for metric in gain_by_metric)]
        for name, means in (summary["baselines"] | summary["results"]).items()
    ]
    rows.append(["nuq over sir", *map(_format_gain, gain_by_metric.values())])
    return TextTable(["Recommender", *gain_by_metric], rows)


def _render_chart(summary: ProtocolSummary) -> SafeString:
    series = {
        name: [
            None if mean is None else Bar(mean, *(summary["intervals"][name][metric] or ()))
            for metric, mean in means.items()
        ]
        for name, means in (summary["results"] | summary["baselines"]).items()
    }
    return render_bar_chart(
        "Five alternatives, with 95% intervals", list(summary["gain_over_sir"]), series
    )
