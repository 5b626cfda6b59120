"""Builds the template contexts of the experiment results and query coverage pages."""

from typing import Any

from recommender.charts.cards import CardChart, render_interval_chart
from recommender.core.statistics.experiment_analysis import METRICS
from recommender.models.experiments import HOLDOUT, Experiment
from recommender.services.experiments import coverage
from recommender.services.experiments.results import get_final_analysis_time

_TONES_BY_FINDING = {"better": "done", "worse": "failed", "mismatch": "warning"}
_AXIS_PADDING = 1.1


def build_results_context(experiment: Experiment) -> dict[str, Any]:
    arms = experiment.list_arms()
    results = experiment.results or {}
    sizes = results.get("sizes", {})
    totals = {
        name: sum(size[name] for size in sizes.values()) for name in ("users", "mixed", "untrained")
    }
    context = {
        "experiment": experiment,
        "arms": [(arm, sizes.get(arm.name)) for arm in arms],
        "unassigned_percent": 100 - sum(arm.share for arm in arms),
        "final_at": get_final_analysis_time(experiment),
        "totals": totals,
    }
    if not results:
        return context
    metrics = sorted(METRICS, key=lambda metric: metric != experiment.goal)
    return context | {
        "verdict": results["verdict"],
        "tone": _get_verdict_tone(results["verdict"]["kind"], results["rates"][experiment.goal]),
        "tables": [
            (METRICS[metric], _format_rate_rows(results["rates"][metric])) for metric in metrics
        ],
    }


def _get_verdict_tone(kind: str, rates: list[dict[str, Any]]) -> str:
    """A holdout that does worse than the control is a positive result."""
    worse_arms = [rate["arm"] for rate in rates if rate["finding"] == "worse"]
    return _TONES_BY_FINDING.get(
        "better" if kind == "worse" and worse_arms == [HOLDOUT] else kind, "running"
    )


def _format_rate_rows(rates: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Format `rates` in percent. The charts of their differences share one axis."""
    differences = [rate["difference"] for rate in rates if rate["difference"]]
    axis_limit = (
        _AXIS_PADDING
        * max(
            (abs(bound) for difference in differences for bound in difference.values()), default=0
        )
        or 1
    )
    rows = []
    for rate in rates:
        row = rate | {
            "mean": f"{rate['mean']:.2%}",
            "tone": _TONES_BY_FINDING.get(rate["finding"], ""),
        }
        if interval := rate["interval"]:
            row["interval"] = f"{interval['low']:.2%} to {interval['high']:.2%}"
        if difference := rate["difference"]:
            row["difference"] = {
                bound: f"{100 * value:+.2f}" for bound, value in difference.items()
            }
            label = rate["finding"] or "no clear difference"
            row["chart"] = render_interval_chart(label, axis_limit, **difference)
            row["lift"] = "" if rate["lift"] is None else f"{rate['lift']:+.1%}"
        rows.append(row)
    return rows


def build_coverage_context(requested: tuple[str, str]) -> dict[str, Any]:
    """Use the `requested` (placement, recommender) if it has data, or else the busiest pair."""
    if not (sources := coverage.list_placement_recommenders()):
        return {}
    selected = requested if requested in sources else sources[0]
    curves = coverage.compute_coverage_curves(*selected)
    bands = {
        name: _build_curve(f"Similarity {name}", points)
        for name, points in curves.by_similarity.items()
    }
    return {
        "sources": [(*source, source == selected) for source in sources],
        "counted_at": coverage.get_last_aggregation_time(),
        "days": coverage.REPORT_PERIOD.days,
        "min_shown_count": coverage.MIN_SHOWN_COUNT,
        "overall": _build_curve("Overall", curves.overall),
        "bands": {name: curve for name, curve in bands.items() if curve["chart"]},
    }


def _build_curve(title: str, points: list[coverage.CoveragePoint]) -> dict[str, Any]:
    lifts = [point.lift for point in points]
    labels = coverage.COVERAGE_BANDS
    chart = CardChart(title, "Bar", labels, {"Against the mean": lifts}, "%")
    return {
        "chart": chart if any(lift is not None for lift in lifts) else None,
        "rows": list(zip(labels, points, strict=True)),
    }
