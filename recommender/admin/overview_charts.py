"""The overview page's traffic charts."""

from collections.abc import Callable
from typing import NamedTuple

from django.utils import timezone
from django.utils.formats import date_format

from recommender.charts.cards import CardChart
from recommender.services.diagnostics.traffic_report import TrafficReport, TrafficTotals


class ChartCard(NamedTuple):
    chart: CardChart
    has_data: bool


def build_traffic_charts(traffic: TrafficReport, label_format: str) -> list[ChartCard]:
    """Return the charts of `traffic`, with each interval's start in Django's `label_format`."""
    labels = [date_format(timezone.localtime(start), label_format) for start in traffic.by_interval]

    def collect_series(get_value: Callable[[TrafficTotals], float | None]) -> list[float | None]:
        return [get_value(totals) for totals in traffic.by_interval.values()]

    lists = {"Lists": collect_series(lambda totals: totals.lists)}
    events = {"Events": collect_series(lambda totals: totals.events)}
    rates = {
        "Clicked": collect_series(lambda totals: totals.click_through_percent),
        "Fallback": collect_series(lambda totals: totals.fallback_percent),
    }
    latencies = {
        "Median": collect_series(lambda totals: totals.median_ms),
        "95th percentile": collect_series(lambda totals: totals.p95_ms),
    }
    has_lists = traffic.total.lists > 0
    return [
        ChartCard(CardChart("Lists served", "Bar", labels, lists), has_lists),
        ChartCard(CardChart("Events received", "Bar", labels, events), any(events["Events"])),
        ChartCard(CardChart("Click-through and fallbacks", "Line", labels, rates, "%"), has_lists),
        ChartCard(CardChart("Latency", "Line", labels, latencies, " ms"), has_lists),
    ]
