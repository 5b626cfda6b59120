"""A replay's summary as tables of strings, for the terminal, HTML and Markdown."""

from collections.abc import Mapping
from typing import NamedTuple

from evaluation.replay.protocol import HEADLINE_CUTOFF, INTEREST_RANKS
from evaluation.replay.summary import HEADLINE_METRIC, RECALL_METRICS, MetricEstimate, ReplaySummary
from recommender.charts.svg import format_number

MISSING_VALUE = "–"
_MAX_LISTED_VALUES = 3


class TextTable(NamedTuple):
    header: list[str]
    rows: list[list[str]]  # the first cell of a row is its heading


def rank_recommenders(summary: ReplaySummary) -> list[str]:
    """Return the recommenders' names in descending order of `HEADLINE_METRIC`."""
    results = summary["results"]
    return sorted(results, key=lambda name: -(results[name][HEADLINE_METRIC] or 0))


def get_estimate(summary: ReplaySummary, name: str, metric: str) -> MetricEstimate:
    return MetricEstimate(
        value=summary["results"][name].get(metric),
        interval=summary["intervals"][name].get(metric),
    )


def format_label(summary: ReplaySummary, name: str) -> str:
    """Return `name`, with an asterisk if a fallback produced some of its lists."""
    return f"{name}*" if name in summary["fallbacks"] else name


def format_metric(value: float | None, sign: str = "", decimals: int = 4) -> str:
    """Format `value`. `sign` is the format specification's sign option."""
    return MISSING_VALUE if value is None else f"{value:{sign}.{decimals}f}"


def format_interval(interval: list[float] | None, sign: str = "") -> str:
    if not interval:
        return MISSING_VALUE
    return " to ".join(format_metric(bound, sign) for bound in interval)


def format_estimate(estimate: MetricEstimate, sign: str = "") -> str:
    value = format_metric(estimate["value"], sign)
    if not estimate["interval"]:
        return value
    # A narrow column then wraps before the interval, not within it.
    interval = format_interval(estimate["interval"], sign).replace(" ", "\N{NO-BREAK SPACE}")
    return f"{value} ({interval})"


def build_overview_table(summary: ReplaySummary) -> TextTable:
    """Return the recalls and mean latency, in few enough columns for a terminal."""
    rows = []
    for name in rank_recommenders(summary):
        values = summary["results"][name]
        headline, *other_recalls = (format_metric(values[metric]) for metric in RECALL_METRICS)
        interval = format_interval(summary["intervals"][name][HEADLINE_METRIC])
        latency_ms = format_number(values["total_ms"] or 0)
        rows.append([format_label(summary, name), headline, interval, *other_recalls, latency_ms])
    header = ["Recommender", HEADLINE_METRIC, "95% interval", "new", "untouched", "ms"]
    return TextTable(header, rows)


def build_variety_table(summary: ReplaySummary) -> TextTable:
    """Return diversity, the share of seen listings, and the coverage of all and each interest."""
    metric_by_heading = {
        "diversity": "diversity",
        "seen": "seen_share",
        "interests": "interest_coverage",
        **{f"#{rank}": f"interest_{rank}_coverage" for rank in INTEREST_RANKS},
    }
    rows = []
    for name in rank_recommenders(summary):
        values = summary["results"][name]  # a run stored by release 0.1.0 has only diversity
        cells = [
            format_metric(values.get(f"{metric}@{HEADLINE_CUTOFF}"), decimals=2)
            for metric in metric_by_heading.values()
        ]
        rows.append([format_label(summary, name), *cells])
    return TextTable([f"First {HEADLINE_CUTOFF}", *metric_by_heading], rows)


def build_difference_table(summary: ReplaySummary, best_name: str) -> TextTable:
    """Return each other recommender's recalls minus those of `best_name`."""
    rows = []
    for name in rank_recommenders(summary):
        if name != best_name:
            cells = [
                format_estimate(summary["differences"][metric][name][best_name], sign="+")
                for metric in RECALL_METRICS
            ]
            rows.append([format_label(summary, name), *cells])
    return TextTable([f"Minus {best_name}", *RECALL_METRICS], rows)


def build_activity_table(summary: ReplaySummary) -> TextTable:
    groups = summary["activity"]
    group_sizes = [f"{group['requests']:,} / {group['users']:,}" for group in groups]
    rows = [["Requests / users", *group_sizes]]
    for name in rank_recommenders(summary):
        cells = [format_estimate(group["results"][name]) for group in groups]
        rows.append([format_label(summary, name), *cells])
    return TextTable([HEADLINE_METRIC, *(group["name"] for group in groups)], rows)


def build_beyond_accuracy_table(summary: ReplaySummary) -> TextTable:
    metric_by_heading = {
        "Catalogue coverage": f"catalogue_coverage@{HEADLINE_CUTOFF}",
        "Seller coverage": f"seller_coverage@{HEADLINE_CUTOFF}",
        "Item-space coverage": "item_space_coverage",
        "Novelty, bits": f"novelty@{HEADLINE_CUTOFF}",
    }
    rows = []
    for name in rank_recommenders(summary):
        values = summary["results"][name]
        cells = [format_metric(values[metric]) for metric in metric_by_heading.values()]
        rows.append([format_label(summary, name), *cells])
    return TextTable(["Recommender", *metric_by_heading], rows)


def build_all_metrics_table(summary: ReplaySummary) -> TextTable:
    names = rank_recommenders(summary)
    results = summary["results"]
    metrics = dict.fromkeys(metric for values in results.values() for metric in values)
    rows = [
        [metric, *(format_metric(results[name].get(metric)) for name in names)]
        for metric in metrics
    ]
    return TextTable(["Metric", *(format_label(summary, name) for name in names)], rows)


def build_comparison_table(summaries: Mapping[str, ReplaySummary], metric: str) -> TextTable:
    """Return `metric` for each recommender, with a column for each of `summaries`."""

    def format_cell(summary: ReplaySummary, name: str) -> str:
        if name not in summary["results"]:
            return MISSING_VALUE
        fallback_marker = "*" if name in summary["fallbacks"] else ""
        return format_estimate(get_estimate(summary, name, metric)) + fallback_marker

    names = dict.fromkeys(name for summary in summaries.values() for name in summary["results"])
    request_counts = [f"{summary['requests']:,}" for summary in summaries.values()]
    rows = [
        [name, *(format_cell(summary, name) for summary in summaries.values())] for name in names
    ]
    return TextTable([metric, *summaries], [["Requests", *request_counts], *rows])


def build_settings_table(summaries: Mapping[str, ReplaySummary]) -> TextTable:
    """Return the data, protocol and parameters, with a column for each of `summaries`."""
    columns = [_flatten_settings(summary) for summary in summaries.values()]
    names = dict.fromkeys(name for column in columns for name in column)
    rows = [[name, *(_format_setting(column.get(name)) for column in columns)] for name in names]
    return TextTable(["Setting", *summaries], rows)


def _flatten_settings(summary: ReplaySummary) -> dict[str, object]:
    return {
        **summary["data"],
        **{name: value for name, value in summary["protocol"].items() if name != "recommenders"},
        **{f"engine: {name}": value for name, value in summary["parameters"].items()},
    }


def _format_setting(value: object) -> str:
    if not isinstance(value, list | tuple):
        return MISSING_VALUE if value is None else str(value)
    if len(value) <= _MAX_LISTED_VALUES:
        return ", ".join(value)
    return f"{value[0]} … {value[-1]} ({len(value)})"
