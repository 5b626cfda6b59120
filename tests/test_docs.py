"""The manual's links, paths, example and reason kinds agree with the code."""

import re

import pytest

from recommender.core.context.reason_kind import ReasonKind
from tests.support.processes import REPOSITORY_ROOT

PAGES = [*REPOSITORY_ROOT.glob("*.md"), *REPOSITORY_ROOT.glob("docs/*.md")]
SOURCE_ROOTS = (
    "",
    "recommender",
    "recommender/services",
    "recommender/core/recommenders",
    "recommender/files/parsing",
)


def list_anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_links_and_source_paths_exist(page):
    text = page.read_text()
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in list_anchors(target), f"{path}#{anchor}"
    for path in re.findall(r"`([\w/]+\.py)`", text):
        assert any((REPOSITORY_ROOT / root / path).exists() for root in SOURCE_ROOTS), path


def test_the_guides_example_is_the_tested_one():
    guide = (REPOSITORY_ROOT / "docs/extending.md").read_text()
    example = re.search(r"```python\n(class .*?)```", guide, re.DOTALL)[1]
    assert example in (REPOSITORY_ROOT / "tests/support/example_recommender.py").read_text()


def test_every_served_reason_kind_is_listed():
    reference = (REPOSITORY_ROOT / "docs/api.md").read_text()
    for kind in set(ReasonKind) - {ReasonKind.FREQUENT, ReasonKind.COLLABORATIVE}:
        assert f"| `{kind}` | {kind.description} |" in reference
