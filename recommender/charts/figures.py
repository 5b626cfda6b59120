"""Titled line and bar charts, for the evaluation reports and the benchmark."""

from collections.abc import Mapping, Sequence
from itertools import cycle, islice
from typing import TYPE_CHECKING, Any, NamedTuple

from django.utils.safestring import SafeString

from recommender.charts import svg
from recommender.charts.svg import format_number

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

# From Paul Tol's colour-blind-safe schemes.
_PALETTE = (
    "#0077bb",
    "#ee7733",
    "#009988",
    "#cc3311",
    "#aa4499",
    "#33bbee",
    "#999933",
    "#ee3377",
    "#888888",
)
_TRANSLUCENT_PALETTE = tuple(f"{colour}80" for colour in _PALETTE)

_WIDTH = 560
_LINE_CHART_HEIGHT = 320
_BAR_THICKNESS = 16
_BAR_GROUP_GAP = 6
_TEXT_ROW_HEIGHT = 24
_VALUE_LABEL_GAP = 4


class Bar(NamedTuple):
    """A value, with the bounds of its confidence interval if it has one."""

    value: float
    low: float | None = None
    high: float | None = None


def render_line_chart(
    title: str,
    x_values: Sequence[float],
    series: Mapping[str, Sequence[float | None]],
    x_label: str = "",
) -> SafeString:
    """Plot each of `series` against `x_values`. A None leaves a gap in its line.

    Lines beyond the palette's length reuse its colours, dashed.
    """
    chart = svg.create_chart(
        "XY",
        list(islice(cycle(_PALETTE), len(series))),
        title=title,
        x_title=x_label,
        width=_WIDTH,
        height=_LINE_CHART_HEIGHT,
        range=svg.compute_axis_range(y for y_values in series.values() for y in y_values),
        xrange=svg.compute_axis_range(x_values),
        allow_interruptions=True,
    )
    legend_names = []
    for index, (name, y_values) in enumerate(series.items()):
        points = [_build_line_point(name, x, y) for x, y in zip(x_values, y_values, strict=True)]
        is_dashed = index >= len(_PALETTE)
        legend_names.append(f"{name} (dashed)" if is_dashed else name)
        stroke_style = {"dasharray": "5 3"} if is_dashed else None
        chart.add(legend_names[-1], points, stroke_style=stroke_style)
    svg.add_legend(chart, legend_names, _WIDTH - svg.VALUE_LABEL_WIDTH)
    return svg.render_svg(chart, title)


def render_bar_chart(
    title: str,
    groups: Sequence[str],
    series: Mapping[str, Sequence[Bar | None]],
    value_label: str = "",
) -> SafeString:
    """Plot horizontal bars with error bars. Each of `series` has an entry for each of `groups`."""
    bounds = (bound for bars in series.values() for bar in bars if bar for bound in bar)
    plot_height = max(1, len(groups)) * (_BAR_THICKNESS * len(series) + _BAR_GROUP_GAP)
    text_row_count = 4 if value_label else 3  # title, margins, ticks and the label
    chart = svg.create_chart(
        "HorizontalBar",
        list(islice(cycle(_PALETTE + _TRANSLUCENT_PALETTE), len(series))),
        title=title,
        x_title=value_label,
        x_labels=groups[::-1],  # pygal draws the first group at the bottom
        width=_WIDTH,
        height=plot_height + text_row_count * _TEXT_ROW_HEIGHT,
        margin_right=svg.VALUE_LABEL_WIDTH,
        range=svg.compute_axis_range(bounds),
        print_values=True,
        print_values_position="top",
    )
    plot_width = _WIDTH - svg.VALUE_LABEL_WIDTH - svg.estimate_text_width(groups)
    if len(series) > 1:
        svg.add_legend(chart, list(series), plot_width)
    for name, bars in series.items():
        points = [
            _build_bar_point(f"{group}, {name}", bar) if bar else None
            for group, bar in zip(groups, bars, strict=True)
        ]
        chart.add(name, points[::-1])
    chart.add_xml_filter(_move_labels_past_error_bars)
    return svg.render_svg(chart, title)


def _build_line_point(name: str, x: float, y: float | None) -> dict[str, Any]:
    tooltip = "" if y is None else f"{name} at {format_number(x)}: {format_number(y)}"
    return {"value": (x, y), "tooltip": tooltip}


def _build_bar_point(label: str, bar: Bar) -> dict[str, Any]:
    point: dict[str, Any] = {"value": bar.value, "tooltip": f"{label}: {format_number(bar.value)}"}
    if bar.low is not None and bar.high is not None:
        point["ci"] = {"low": bar.low, "high": bar.high}
    return point


def _move_labels_past_error_bars(root: Element) -> Element:
    """pygal prints a value at the end of its bar, where the error bar would strike it out."""
    upper_x_by_y = {}
    for path in root.iterfind(".//g[@class='ci']/path"):
        x, y = path.attrib["d"].removeprefix("M").split()[:2]  # it starts at the upper bound
        upper_x_by_y[float(y)] = float(x)
    for label in root.iterfind(".//text[@class='value']"):
        centre_y = float(label.attrib["y"]) - svg.VALUE_FONT_SIZE / 3  # y is the baseline
        for error_bar_y, upper_x in upper_x_by_y.items():
            if abs(error_bar_y - centre_y) < 1:
                label.set("x", str(upper_x + _VALUE_LABEL_GAP))
    return root
