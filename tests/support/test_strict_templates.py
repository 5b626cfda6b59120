from types import SimpleNamespace

import pytest
from django.template import Context, Origin, Template

from tests.support import strict_templates


@pytest.mark.parametrize(
    ("source", "is_reported"),
    [
        ("{{ item.title }}{{ absent|default:'' }}{{ nothing.title }}", False),
        ("{% if absent or row.absent %}{% endif %}", False),
        ("{{ absent }}", True),
        ("{{ row.absent }}", True),
        ("{{ item.absent|default:'' }}", True),
        ("{% if item.absent == 1 %}{% endif %}", True),
        ("{% for value in item.absent %}{% endfor %}", True),
    ],
)
def test_unresolved_variable_is_reported_unless_optional(monkeypatch, source, is_reported):
    origin = Origin(str(strict_templates.TEMPLATES_DIRECTORY / "page.html"), "page.html")
    context = Context({"item": SimpleNamespace(title="Lamp"), "row": {}, "nothing": None})
    unresolved_variables = set()
    with monkeypatch.context() as patch:
        patch.setattr(strict_templates, "_unresolved_variables", unresolved_variables)
        Template(source, origin).render(context)
    assert bool(unresolved_variables) == is_reported
