"""Compact charts for the admin's cards and tables."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from django.utils.safestring import SafeString

from recommender.charts import svg

_COLOURS = ("#8b5cf6", "#d97706")  # legible on both themes
_WIDTH = 500
_HEIGHT = 200
_MAX_LABEL_COUNT = 8

_INTERVAL_WIDTH = 180
_INTERVAL_HEIGHT = 20
_INTERVAL_CSS = """
& { height: 20px }
& .serie-0 .line { stroke-width: 1 }
& .serie-1 .line { stroke-width: 8; stroke-linecap: round; stroke-opacity: .35 }
"""


@dataclass(frozen=True)
class CardChart:
    """One or two `series`, each with a value or None for each of `labels`.

    `title` is only the accessible name, since the card has a header. `unit` is appended to each
    value; without one, the values are counts and the ticks are integers.
    """

    title: str
    kind: Literal["Bar", "Line"]
    labels: Sequence[str]
    series: Mapping[str, Sequence[float | None]]
    unit: str = ""

    def render_svg(self) -> SafeString:
        values = [value for values in self.series.values() for value in values]
        chart = svg.create_chart(
            self.kind,
            _COLOURS,
            width=_WIDTH,
            height=_HEIGHT,
            margin_right=svg.VALUE_LABEL_WIDTH // 2,  # the last label is centred on the plot's edge
            x_labels=self.labels,
            x_labels_major_every=math.ceil(len(self.labels) / _MAX_LABEL_COUNT),
            show_minor_x_labels=False,
            range=svg.compute_axis_range(values),
            order_min=None if self.unit else 0,
            value_formatter=self._format_value,
            allow_interruptions=True,
        )
        if len(self.series) > 1:
            svg.add_legend(chart, list(self.series), _WIDTH - svg.VALUE_LABEL_WIDTH)
        for name, series_values in self.series.items():
            points = [
                None
                if value is None
                else {"value": value, "tooltip": f"{label}, {name}: {self._format_value(value)}"}
                for label, value in zip(self.labels, series_values, strict=True)
            ]
            chart.add(name, points)
        return svg.render_svg(chart, self.title)

    def _format_value(self, value: float) -> str:
        return svg.format_number(value) + self.unit


def render_interval_chart(
    label: str, axis_limit: float, *, estimate: float, low: float, high: float
) -> SafeString:
    """Plot `estimate` and its interval on an axis from `-axis_limit` to `axis_limit`."""
    chart = svg.create_chart(
        "XY",
        ("var(--c-strong)", "currentColor", "currentColor"),
        _INTERVAL_CSS,
        width=_INTERVAL_WIDTH,
        height=_INTERVAL_HEIGHT,
        margin=0,
        range=(-1, 1),
        xrange=(-axis_limit, axis_limit),
        show_x_labels=False,
        show_y_labels=False,
    )
    chart.add("zero", [(0, -1), (0, 1)], show_dots=False)
    chart.add("interval", [(low, 0), (high, 0)], show_dots=False)
    chart.add("estimate", [(estimate, 0)], dots_size=4)
    return svg.render_svg(chart, label)
