"""Fixtures for every test.

`django_db` tests run on an embedded PostgreSQL in a temporary home; other tests start
nothing. `web_server` and `task_worker` are other processes, so they see committed rows only, and
take `settings.AUCTION_RECS` as it is when they start. To start one later in a test, to start
several, or to share one across a module, use the context managers in tests.support.processes.
Wait for their work with tests.support.waiting.wait_until.
"""

from unittest import mock

import pytest
from django.contrib.auth.models import Permission, User
from django.core.management import call_command
from django.db import connection
from django.test import Client

from auction_recs.database.schema_editor import DatabaseOperations
from recommender.services import live
from tests.support.api import ApiClient, seed_catalogue
from tests.support.browser import launch_browser
from tests.support.database_flush import build_flush_statements
from tests.support.processes import purge_task_queues, run_web_server, run_worker

pytest_plugins = [
    "tests.support.compiler_lock",
    "tests.support.model_fixtures",
    "tests.support.scheduling",
    "tests.support.strict_templates",
]


@pytest.fixture(scope="session")
def django_db_keepdb():
    """Skip DROP DATABASE, since the temporary home is deleted at exit.

    It can fail, because each thread and Playwright's event loop keep their own connection.
    """
    return True


@pytest.fixture(scope="session")
def django_db_setup(django_db_setup, django_db_blocker):
    """Speed up the truncation of tables after each test."""
    with django_db_blocker.unblock(), connection.cursor() as cursor:
        cursor.execute("ALTER SYSTEM SET fsync = off")
        cursor.execute("SELECT pg_reload_conf()")
    with mock.patch.object(DatabaseOperations, "sql_flush", build_flush_statements):
        yield


@pytest.fixture(scope="module")
def shared_database(django_db_setup, django_db_blocker):
    """The module's tests share its committed rows."""
    with django_db_blocker.unblock():
        connection.ensure_connection()  # which migrates the database, if no other test has
        try:
            yield
        finally:
            call_command("flush", interactive=False, verbosity=0)


@pytest.fixture
def web_server(transactional_db):
    """The base URL of `serve`, on the test database."""
    with run_web_server(workers=1) as url:
        yield url


@pytest.fixture
def task_worker(transactional_db):
    """The log path of a Celery worker that consumes every queue, on the test database."""
    purge_task_queues()
    with run_worker() as log_path:
        yield log_path


@pytest.fixture(scope="module")
def browser():
    with launch_browser() as chromium:
        yield chromium


@pytest.fixture
def page(browser):
    """A Playwright page with no cookies. An uncaught JavaScript error fails the test."""
    errors = []
    with browser.new_context(viewport={"width": 1366, "height": 900}) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error.stack or error.message))
        yield page
    assert not errors


@pytest.fixture
def empty_site_api(transactional_db):
    """An API client on a site with no data and no index yet."""
    live.reset_runtime()
    yield ApiClient()
    live.reset_runtime()


@pytest.fixture
def api(empty_site_api):
    """An API client on a site with the data of `seed_catalogue`."""
    seed_catalogue(empty_site_api)
    return empty_site_api


@pytest.fixture
def make_staff_client(empty_site_api):
    """Return a function that logs in a new staff user with only the permissions `codenames`."""

    def create_client(*codenames, **fields):
        user = User.objects.create(username=f"staff{User.objects.count()}", is_staff=True, **fields)
        user.user_permissions.set(Permission.objects.filter(codename__in=codenames))
        assert user.user_permissions.count() == len(codenames)
        client = Client()
        client.force_login(user)
        return client

    return create_client


@pytest.fixture
def superuser_client(make_staff_client):
    return make_staff_client(is_superuser=True)
