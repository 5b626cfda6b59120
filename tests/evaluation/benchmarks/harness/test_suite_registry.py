import pytest
from django.utils.module_loading import import_string

from evaluation.benchmarks.harness.suite_registry import SUITES, SUITES_PACKAGE


@pytest.mark.parametrize("name", SUITES)
def test_every_registered_suite_can_be_imported(name):
    assert callable(import_string(f"{SUITES_PACKAGE}.{SUITES[name].function_path}"))
