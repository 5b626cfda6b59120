"""A replay's HTML report, which includes the thesis's Figures 17 to 21 for the replayed data."""

from collections.abc import Mapping
from typing import Any

from django.template.loader import render_to_string
from django.utils.safestring import SafeString

from evaluation.replay.protocol import CUTOFFS
from evaluation.replay.summary import HEADLINE_METRIC, RECALL_METRICS, ReplaySummary
from evaluation.report import conclusions, tables
from recommender.charts.figures import Bar, render_bar_chart, render_line_chart

_CURVE_TITLES = {
    "recall": "Figure 17. Recall",
    "precision": "Figure 18. Precision",
    "f1": "Figure 19. F1",
}
_CURVE_SUBTITLES = {"": "all listings", "_new": "non-visited listings"}  # by metric suffix

# The metric of each series in a bar chart, by its legend entry.
_HEADLINE_SERIES = {"All": HEADLINE_METRIC}
_DISCOVERY_SERIES = {"New to the user": RECALL_METRICS[1], "Untouched by anyone": RECALL_METRICS[2]}
_RANKING_SERIES = {"R20": "r20", "R100": "r100", "NDCG": "ndcg"}
_LATENCY_SERIES = {"Aggregation": "aggregation_ms", "Prediction": "prediction_ms"}


def render_report(summary: ReplaySummary) -> str:
    """Return a self-contained HTML document, which loads no other resource."""
    context = {"title": f"Replay of {summary['data']['source']}", **build_findings_context(summary)}
    return render_to_string("report/replay.html", context)


def build_findings_context(summary: ReplaySummary) -> dict[str, Any]:
    """Return the context of the template report/findings.html."""
    best_name = conclusions.rank_without_fallbacks(summary)[0]
    return {
        "verdict": conclusions.describe_winner(summary),
        "scope": conclusions.describe_scope(summary),
        "fallbacks": conclusions.describe_fallbacks(summary),
        "headline_charts": [
            _render_bars(summary, f"{HEADLINE_METRIC}, with 95% intervals", _HEADLINE_SERIES),
            _render_bars(summary, f"{HEADLINE_METRIC} beyond revisits", _DISCOVERY_SERIES),
        ],
        "thesis_charts": _render_thesis_charts(summary),
        "overview_table": tables.build_overview_table(summary),
        "difference_table": tables.build_difference_table(summary, best_name),
        "activity_table": tables.build_activity_table(summary),
        "variety_table": tables.build_variety_table(summary),
        "beyond_accuracy_table": tables.build_beyond_accuracy_table(summary),
        "all_metrics_table": tables.build_all_metrics_table(summary),
        "settings_table": tables.build_settings_table({"Value": summary}),
    }


def build_comparison_context(summaries: Mapping[str, ReplaySummary]) -> dict[str, Any]:
    """Return a chart and a table for each recall metric, and the settings that differ."""
    header, rows = tables.build_settings_table(summaries)
    differing_rows = [row for row in rows if len(set(row[1:])) > 1]
    return {
        "metrics": [
            (
                _render_comparison(summaries, metric),
                tables.build_comparison_table(summaries, metric),
            )
            for metric in RECALL_METRICS
        ],
        "settings_table": tables.TextTable(header, differing_rows),
    }


def _render_thesis_charts(summary: ReplaySummary) -> list[SafeString]:
    curves = [
        _render_curves(summary, f"{title}, {subtitle}", metric + suffix)
        for metric, title in _CURVE_TITLES.items()
        for suffix, subtitle in _CURVE_SUBTITLES.items()
    ]
    return [
        *curves,
        _render_bars(summary, "Figure 20. Ranking metrics", _RANKING_SERIES, "out of 100"),
        _render_bars(
            summary, "Figure 21. Time for a list of 100", _LATENCY_SERIES, "mean milliseconds"
        ),
    ]


def _render_curves(summary: ReplaySummary, title: str, metric: str) -> SafeString:
    """Plot `metric` against the cutoff, with a line for each recommender."""
    series = {}
    for name in tables.rank_recommenders(summary):
        values = [summary["results"][name][f"{metric}@{cutoff}"] for cutoff in CUTOFFS]
        series[tables.format_label(summary, name)] = values
    return render_line_chart(title, CUTOFFS, series, "list size")


def _render_bars(
    summary: ReplaySummary, title: str, metric_by_label: Mapping[str, str], unit: str = ""
) -> SafeString:
    names = tables.rank_recommenders(summary)
    series = {
        label: [_build_bar(summary, name, metric) for name in names]
        for label, metric in metric_by_label.items()
    }
    groups = [tables.format_label(summary, name) for name in names]
    return render_bar_chart(title, groups, series, unit)


def _render_comparison(summaries: Mapping[str, ReplaySummary], metric: str) -> SafeString:
    rankings = map(tables.rank_recommenders, summaries.values())
    names = list(dict.fromkeys(name for ranking in rankings for name in ranking))
    series = {
        label: [_build_bar(summary, name, metric) for name in names]
        for label, summary in summaries.items()
    }
    return render_bar_chart(metric, names, series)


def _build_bar(summary: ReplaySummary, name: str, metric: str) -> Bar | None:
    if name not in summary["results"]:
        return None
    estimate = tables.get_estimate(summary, name, metric)
    if estimate["value"] is None:
        return None
    return Bar(estimate["value"], *(estimate["interval"] or ()))
