"""The first-request latency of every admin page, discovered from the admin's URL patterns."""

import time
from collections.abc import Iterator
from contextlib import suppress
from http import HTTPStatus
from urllib.parse import urlencode

from django.conf import settings
from django.contrib import admin
from django.contrib.admin.utils import quote
from django.contrib.auth.models import User
from django.test import Client
from django.urls import NoReverseMatch, URLPattern, reverse

from evaluation.benchmarks.harness import event_sampling
from evaluation.benchmarks.harness.load_generator import generate_load
from evaluation.benchmarks.harness.measurement import Measurement
from evaluation.benchmarks.harness.timing import time_calls
from evaluation.benchmarks.harness.web_server import run_server
from evaluation.benchmarks.harness.workload import generate_list_requests
from evaluation.benchmarks.harness.workspace import BenchmarkConfig

_MAX_PAGE_MS = 500
_REPORTED_PAGE_COUNT = 3  # the check names this many of the slowest, and all above _MAX_PAGE_MS
_WARMUP_SECONDS = 1
_WARMUP_USER_COUNT = 500


def measure_admin_pages(config: BenchmarkConfig) -> Iterator[Measurement]:
    cookie = _create_superuser_cookie()
    with run_server(config, workers=1) as server:

        def fetch_status(url: str) -> int:
            return server.send_request(url, cookie=cookie)[0]

        # This fills the impression log, and the next request loads the shared templates.
        requests = generate_list_requests(config, server, "recommendations", _WARMUP_USER_COUNT)
        generate_load(server.port, requests, _WARMUP_SECONDS, connection_count=1)
        fetch_status(reverse("admin:password_change"))
        (view,) = event_sampling.sample_views(config, 1)
        (search_query,) = event_sampling.sample_searches(config, 1)
        url_by_name = dict(iter_admin_urls(view, search_query))
        timing = time_calls(fetch_status, list(url_by_name.values()), [], time.perf_counter)
    status_by_name = dict(zip(url_by_name, timing.results, strict=True))
    ms_by_name = dict(zip(url_by_name, timing.times_ms, strict=True))
    ok_names = [name for name, status in status_by_name.items() if status == HTTPStatus.OK]
    ok_names.sort(key=ms_by_name.__getitem__, reverse=True)
    failed_names = [
        name
        for name, status in status_by_name.items()
        if status >= HTTPStatus.INTERNAL_SERVER_ERROR
    ]
    slowest = [
        f"{name} {ms_by_name[name]:.0f}"
        for rank, name in enumerate(ok_names)
        if rank < _REPORTED_PAGE_COUNT or ms_by_name[name] > _MAX_PAGE_MS
    ]
    check = f"first visits to {len(ok_names)} pages; slowest: {', '.join(slowest)}"
    if failed_names:
        check += f"; broken: {', '.join(failed_names)}"
    yield Measurement(
        "Admin, slowest page",
        ms_by_name[ok_names[0]],
        "ms",
        bound=_MAX_PAGE_MS,
        check=check,
        sound=not failed_names and "index" in ok_names,
    )


def iter_admin_urls(
    view: event_sampling.SampledView, search_query: str
) -> Iterator[tuple[str, str]]:
    """Yield the name and URL of each page, omitting the object pages of empty tables.

    `view` fills in the diagnostic forms, and each changelist is also searched for `search_query`.
    """
    parameters_by_name = {
        "recommender_history_changelist": {"user_id": view.user_id},
        "recommender_cluster_trace": {"item_id": view.item_id, "query": view.query},
    }
    yield "index", reverse("admin:index")
    for model, model_admin in admin.site._registry.items():
        for pattern in model_admin.urls:
            if not (isinstance(pattern, URLPattern) and (name := pattern.name)):
                continue
            arguments = []
            if argument_count := pattern.pattern.regex.groups:
                first_pks = model._default_manager.order_by().values_list("pk", flat=True)[:1]
                arguments = [quote(pk) for pk in first_pks] * argument_count
            with suppress(NoReverseMatch):
                url = reverse(f"admin:{name}", args=arguments)
                yield name, url
                if name in parameters_by_name:
                    yield f"{name} (filled in)", f"{url}?{urlencode(parameters_by_name[name])}"
                if name.endswith("_changelist"):
                    yield f"{name} (searched)", f"{url}?{urlencode({'q': search_query})}"


def _create_superuser_cookie() -> str:
    """Log a superuser in, and return the value of its Cookie header."""
    defaults = {"is_staff": True, "is_superuser": True, "password": "!"}
    user, _ = User.objects.get_or_create(username="benchmark", defaults=defaults)
    client = Client()
    client.force_login(user)
    return f"{settings.SESSION_COOKIE_NAME}={client.cookies[settings.SESSION_COOKIE_NAME].value}"
