"""The shared pygal configuration, and the conversion of a chart to inline SVG.

The SVG has no script and loads no resource. Its text uses `currentColor`, so it follows the page's
light or dark theme. Sizes are in viewBox units; the page scales a chart to its container.
"""

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from django.utils.safestring import SafeString

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

type PygalChart = Any  # pygal has no type annotations

_FONT_SIZE = 12
VALUE_FONT_SIZE = 10
VALUE_LABEL_WIDTH = 48
_CHARACTER_WIDTH = 0.6 * _FONT_SIZE
_LEGEND_KEY_WIDTH = 30
_LEGEND_ROW_HEIGHT = 18

# Overrides of pygal's style sheets. `&` stands for the chart's id selector.
_CSS = """
& { width: 100%; max-width: 720px }
& .axis path { stroke: currentColor !important; stroke-opacity: .18 }
& .plot_title { font-size: 14px; font-weight: 600 }
& .series .line { stroke-width: 1.8 }
& .horizontal .text-overlay .value { text-anchor: start }
"""


def create_chart(
    class_name: str, colours: Sequence[str], extra_css: str = "", **options: Any
) -> PygalChart:
    """Return a chart of pygal's `class_name`, with one of `colours` for each series.

    `options` are fields of `pygal.Config`. In `extra_css`, `&` stands for the chart.
    """
    # Imported on first use, so that processes that draw nothing start no slower.
    import pygal
    from pygal.style import Style

    style = Style(
        colors=colours,
        value_colors=["currentColor"] * len(colours),
        background="transparent",
        plot_background="transparent",
        foreground="currentColor",
        foreground_strong="currentColor",
        font_family="system-ui, sans-serif",
        title_font_size=_FONT_SIZE,
        label_font_size=_FONT_SIZE,
        major_label_font_size=_FONT_SIZE,
        legend_font_size=_FONT_SIZE,
        no_data_font_size=_FONT_SIZE,
        value_font_size=VALUE_FONT_SIZE,
        guide_stroke_dasharray="none",
        major_guide_stroke_dasharray="none",
        opacity=1,
        stroke_opacity=1,
    )
    defaults = {
        "style": style,
        "js": (),
        "disable_xml_declaration": True,
        "margin": 8,
        "show_legend": False,
        "truncate_label": -1,
        "truncate_legend": -1,
        "max_scale": 8,
        "value_formatter": format_number,
        "x_value_formatter": format_number,
    }
    chart = getattr(pygal, class_name)(**defaults | options)
    css = (_CSS + extra_css).replace("&", f"#chart-{chart.uuid}")
    chart.config.css = (*chart.config.css, f"inline:{css}")
    return chart


def add_legend(chart: PygalChart, names: Sequence[str], plot_width: float) -> None:
    """Add a legend below `chart`, in columns that fit `plot_width`."""
    column_width = _LEGEND_KEY_WIDTH + estimate_text_width(names)
    column_count = max(1, min(len(names), int(plot_width // column_width)))
    row_count = math.ceil(len(names) / column_count)
    config = chart.config
    config.show_legend = True
    config.legend_at_bottom = True
    config.legend_at_bottom_columns = column_count
    config.height += row_count * _LEGEND_ROW_HEIGHT + config.margin
    config.margin_bottom = 2 * config.margin
    if len(names) % column_count:  # pygal reserves space for full rows only
        config.margin_bottom += _LEGEND_ROW_HEIGHT


def estimate_text_width(texts: Iterable[str]) -> float:
    """Return the approximate width of the longest of `texts`."""
    return _CHARACTER_WIDTH * max(map(len, texts), default=0)


def compute_axis_range(values: Iterable[float | None]) -> tuple[float, float]:
    """Return a non-empty range that includes zero and every number in `values`."""
    numbers = [0.0, *(value for value in values if value is not None)]
    return (min(numbers), max(numbers)) if any(numbers) else (0.0, 1.0)


def render_svg(chart: PygalChart, label: str) -> SafeString:
    """Return `chart` as an `<svg>` element whose accessible name is `label`."""

    def make_static_image(root: Element) -> Element:
        for parent in list(root.iter()):
            parent[:] = [child for child in parent if not _is_scripting_element(child)]
        root[:] = [child for child in root if child.tag != "title"]  # it would be a tooltip
        root.attrib.update({"role": "img", "aria-label": label})
        return root

    chart.add_xml_filter(make_static_image)
    return SafeString(chart.render())  # the XML serializer has escaped all text


def format_number(value: float) -> str:
    """Format `value` with three significant digits and no exponent.

    >>> format_number(0.30000000000000004), format_number(0.000031), format_number(12345.6)
    ('0.3', '0.000031', '12,346')
    """
    decimals = max(0, 2 - math.floor(math.log10(abs(value)))) if value else 0
    text = f"{value:,.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


def _is_scripting_element(element: Element) -> bool:
    """Whether `element` serves only pygal's JavaScript tooltips, which `<title>` replaces."""
    return element.tag in {"script", "desc"} or element.get("class") == "plot tooltip-overlay"
