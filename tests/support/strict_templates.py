"""A pytest plugin that fails a test if one of this project's templates has an unresolved variable.

Django renders such a variable as an empty string, and `{% if %}` treats it as false, so a renamed
attribute would go unnoticed. `--fail-on-template-vars` misses `{% if %}` and `{% for %}`, and also
applies to Django's and Unfold's templates, which rely on unresolved variables.
"""

from collections.abc import Mapping
from pathlib import Path

import pytest
from django.template import defaultfilters
from django.template.base import FilterExpression, Parser, Variable, VariableDoesNotExist
from django.template.context import BaseContext

TEMPLATES_DIRECTORY = Path(__file__).resolve().parents[2] / "templates"

_unresolved_variables = set()
_compile_filter = Parser.compile_filter


class _CheckedVariable(Variable):
    """Keeps the object on which its last lookup failed, or None."""

    failed_owner = None

    def resolve(self, context):
        self.failed_owner = None
        try:
            return super().resolve(context)
        except VariableDoesNotExist as error:
            _, self.failed_owner = error.params
            raise


class _CheckedExpression(FilterExpression):
    """Records a failed lookup, unless the template treats the value as optional.

    A missing attribute is always recorded, except on None. A missing context variable, key or
    index is optional in `{% if %}`, `{% for %}` and `{% firstof %}`, and before `|default`.
    """

    def __init__(self, token, parser):
        super().__init__(token, parser)
        self.template_name = parser.origin.template_name
        self.has_default = any(function is defaultfilters.default for function, _ in self.filters)
        if self.is_var:
            self.var = _CheckedVariable(self.var.var)

    def resolve(self, context, ignore_failures=False):
        value = super().resolve(context, ignore_failures)
        if self.is_var and (owner := self.var.failed_owner) is not None:
            is_container = isinstance(owner, BaseContext | Mapping | list)
            if not (is_container and (ignore_failures or self.has_default)):
                _unresolved_variables.add(f"{self.template_name}: {self.var}")
        return value


def _compile_checked_filter(parser, token):
    if parser.origin and Path(parser.origin.name).is_relative_to(TEMPLATES_DIRECTORY):
        return _CheckedExpression(token, parser)
    return _compile_filter(parser, token)


def pytest_configure():
    Parser.compile_filter = _compile_checked_filter


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        result = yield
        assert not _unresolved_variables, f"Unresolved: {sorted(_unresolved_variables)}"
        return result
    finally:
        _unresolved_variables.clear()
