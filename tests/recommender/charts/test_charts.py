import subprocess
import sys
from xml.etree.ElementTree import fromstring

import pytest

from recommender.charts.cards import CardChart, render_interval_chart
from recommender.charts.figures import Bar, render_bar_chart, render_line_chart

MARKUP = "</svg><script>&"


def find_bars(svg):
    """Return the `<rect>` of each bar, by its tooltip."""
    groups = fromstring(svg).iterfind(".//{*}g[@class='bar']")
    return {group.findtext("{*}title"): group.find("{*}rect") for group in groups}


def test_bars_are_to_scale_and_in_order_and_skip_missing_values():
    svg = render_bar_chart("t", ["a", "b", "c"], {"s": [Bar(1, 0.5, 2), Bar(3), None]})
    bars = find_bars(svg)

    assert set(bars) == {"a, s: 1", "b, s: 3"}
    first, second = bars["a, s: 1"], bars["b, s: 3"]
    assert float(second.get("width")) / float(first.get("width")) == pytest.approx(3, rel=0.01)
    assert float(first.get("y")) < float(second.get("y"))


def test_a_value_label_starts_after_the_error_bar():
    svg = render_bar_chart("t", ["a", "b"], {"s": [Bar(1, 0.5, 3), Bar(3)]})
    labels = fromstring(svg).iterfind(".//{*}text[@class='value']")
    x_by_text = {label.text: float(label.get("x")) for label in labels}

    assert x_by_text["1"] == pytest.approx(x_by_text["3"], abs=2)


def test_a_missing_value_leaves_a_gap_in_a_line():
    root = fromstring(render_line_chart("t", [1, 2, 3, 4, 5], {"s": [0, 0, None, 0, 0]}))

    assert len(root.findall(".//{*}circle")) == 4
    assert len(root.findall(".//{*}path[@class='line reactive nofill']")) == 2


def test_a_card_draws_negative_values_below_zero():
    bars = find_bars(CardChart("t", "Bar", ["a", "b"], {"s": [-10, 20]}, "%").render_svg())
    negative, positive = bars["a, s: -10%"], bars["b, s: 20%"]

    zero_y = float(positive.get("y")) + float(positive.get("height"))
    assert float(negative.get("y")) == pytest.approx(zero_y)


def test_an_interval_chart_has_zero_at_its_centre():
    root = fromstring(render_interval_chart("t", 2, estimate=0, low=-1, high=0.5))
    width = float(root.get("viewBox").split()[2])

    assert float(root.find(".//{*}circle").get("cx")) == pytest.approx(width / 2)


@pytest.mark.parametrize(
    "render_chart",
    [
        lambda: render_line_chart(MARKUP, [1, 2], {MARKUP: [1, None]}, MARKUP),
        lambda: render_bar_chart(MARKUP, [MARKUP], {MARKUP: [Bar(1)], "b": [None]}, MARKUP),
        lambda: CardChart(MARKUP, "Line", [MARKUP], {MARKUP: [1], "b": [None]}).render_svg(),
    ],
)
def test_markup_in_names_stays_text(render_chart):
    svg = render_chart()
    root = fromstring(svg)

    assert "<script" not in svg
    assert root.get("aria-label") == MARKUP
    assert MARKUP in root.itertext()


def test_a_chart_without_values_says_so():
    assert "No data" in render_bar_chart("t", [], {"a": [], "b": []})
    assert "No data" in render_line_chart("t", [1, 2], {"a": [None, None]})


def test_pygal_is_not_imported_until_a_chart_is_drawn():
    code = (
        "import sys, recommender.charts.cards, recommender.charts.figures;"
        "print('pygal' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
