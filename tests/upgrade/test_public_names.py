"""Names that users' programs and stored data rely on. Names may be added, never removed."""

import json
from importlib import import_module
from pathlib import Path

import pytest
import yaml
from django.contrib.auth.models import Permission
from django.core.management import get_commands, load_command_class
from django.db import connection

from auction_recs.celery import app

PINNED_PATH = Path(__file__).with_name("public_names.json")
APPS = ("auction_recs", "evaluation", "recommender")
PYTHON_PATHS = (
    "recommender.services.serving.recommendations",
    "recommender.services.shelves.front_page",
    "recommender.services.matching.alternatives",
    "recommender.services.matching.search",
    "recommender.services.lists.ListQuery",
    "recommender.services.live.live",
    "recommender.services.hooks.naming_recommenders",
    "recommender.services.hooks.cleaning_up",
    "recommender.services.hooks.rolling_up",
    "recommender.files.folder.read_log",
)


def list_command_options():
    base_options = load_command_class("django.core", "check").create_parser("", "check")
    inherited = set(base_options._option_string_actions)
    for name, app_name in get_commands().items():
        if app_name in APPS:
            parser = load_command_class(app_name, name).create_parser("", name)
            yield name
            yield from (
                f"{name} {flag}" for flag in parser._option_string_actions.keys() - inherited
            )


def list_api_names(schema):
    for path, operations in schema["paths"].items():
        for method, operation in operations.items():
            yield f"{method} {path} {operation['operationId']}"
            yield from (
                f"{method} {path}?{each['name']}" for each in operation.get("parameters", ())
            )
    for name, component in schema["components"]["schemas"].items():
        yield from (f"{name}.{field}" for field in component.get("properties", ()))


def collect_public_names(client):
    app.loader.import_default_modules()
    permissions = Permission.objects.filter(content_type__app_label__in=APPS)
    names = {
        "commands": list_command_options(),
        "openapi": list_api_names(yaml.safe_load(client.get("/api/schema/").content)),
        "permissions": permissions.values_list("codename", flat=True),
        "tables": (
            name for name in connection.introspection.table_names() if name.startswith(APPS)
        ),
        "tasks": (name for name in app.tasks if name.startswith(APPS)),
    }
    return {kind: sorted(values) for kind, values in names.items()}


def test_no_public_name_is_removed(client, db):
    actual = collect_public_names(client)
    for kind, expected in json.loads(PINNED_PATH.read_text()).items():
        assert expected
        assert set(expected) - set(actual[kind]) == set(), kind


@pytest.mark.parametrize("path", PYTHON_PATHS)
def test_a_documented_python_path_can_be_imported(path):
    module, _, name = path.rpartition(".")
    assert hasattr(import_module(module), name)
