"""Accessibility checks of a Playwright page."""

from axe_playwright_python.sync_playwright import Axe

PHONE_WIDTH = 320
WIDTHS = (1366, PHONE_WIDTH)
SERIOUS_IMPACTS = ("serious", "critical")
# axe-core's default rules, and WCAG 2.2's minimum target size of 24 px.
_AXE_OPTIONS = {"resultTypes": ["violations"], "rules": {"target-size": {"enabled": True}}}
# An element of one pixel is meant for screen readers only.
_FIND_CLIPPED_TEXT = """[...document.body.querySelectorAll("*")]
    .filter((element) => element.clientWidth > 1 && element.innerText?.trim())
    .filter((element) => ["hidden", "clip"].includes(getComputedStyle(element).overflow))
    .filter((element) => !element.matches("input, select, textarea, [aria-hidden]"))
    .filter((element) => element.scrollWidth > element.clientWidth + 1
        || element.scrollHeight > element.clientHeight + 1)
    .map((element) => element.innerText)"""


def find_accessibility_violations(page, selector=None, impacts=SERIOUS_IMPACTS):
    """Return one line for each element, within `selector`, that violates a rule of axe-core."""
    violations = Axe().run(page, selector, _AXE_OPTIONS).response["violations"]
    return [
        f"{violation['id']}: {node['html'][:200]}: {node['failureSummary']}"
        for violation in violations
        for node in violation["nodes"]
        if node["impact"] in impacts
    ]


def assert_accessible(page, selector=None):
    """Fail if axe-core finds a serious or critical violation on the page as it is now."""
    violations = find_accessibility_violations(page, selector)
    assert not violations, "\n".join([page.url, *violations])


def assert_readable(page):
    """Fail if the page scrolls sideways or clips text."""
    width = page.evaluate("document.documentElement.scrollWidth")
    assert width <= page.viewport_size["width"], f"{page.url} is {width} px wide"
    clipped_texts = page.evaluate(_FIND_CLIPPED_TEXT)
    assert not clipped_texts, f"{page.url} clips {clipped_texts}"


def check_page_at_all_widths(page):
    """Check the page as it is now at each of WIDTHS, and leave it at the last."""
    for width in WIDTHS:
        page.set_viewport_size({"width": width, "height": 740})
        assert_readable(page)
        assert_accessible(page)


def tab_to(page, locator, max_presses=100):
    """Press Tab until `locator` has the focus, and fail if it is not reachable so."""
    element = locator.element_handle()
    for _ in range(max_presses):
        page.keyboard.press("Tab")
        if element.evaluate("element => element === document.activeElement"):
            return
    raise AssertionError(f"{locator} had no focus after {max_presses} presses of Tab")


def activate_by_keyboard(page, locator):
    """Tab to the link or button `locator`, press Enter, and wait for the next page."""
    tab_to(page, locator)
    with page.expect_navigation():
        page.keyboard.press("Enter")
