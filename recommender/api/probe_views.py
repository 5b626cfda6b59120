"""Health, readiness and metrics endpoints, for load balancers and Prometheus."""

from time import monotonic

from django.http import HttpRequest, HttpResponse
from prometheus_client import CONTENT_TYPE_LATEST

from recommender.api.endpoint import Endpoint
from recommender.api.errors import DATABASE_READ_ONLY, ApiError
from recommender.services.db.server import is_database_read_only
from recommender.services.runtime.metrics import render_metrics
from recommender.services.runtime.process import get_runtime


class HealthView(Endpoint):
    schema = None
    scopes = {"GET": None}

    def get(self, request: HttpRequest) -> dict[str, str]:
        return {"status": "ok"}


class ReadinessView(HealthView):
    def get(self, request: HttpRequest) -> dict[str, str]:
        """A read-only database affects every node alike, so failing would only stop the lists."""
        self.require_database(monotonic())
        if not is_database_read_only():
            return super().get(request)
        if request.GET.get("write") == "true":
            raise ApiError(503, DATABASE_READ_ONLY)
        return {"status": "read_only"}


class MetricsView(Endpoint):
    schema = None
    scopes = {"GET": "read"}
    works_without_database = True

    def get(self, request: HttpRequest) -> HttpResponse:
        get_runtime().update_gauges()
        return HttpResponse(render_metrics(), content_type=CONTENT_TYPE_LATEST)
