"""Browse the clusters, and trace one request for alternatives through them."""

from typing import Any

from django.contrib import admin
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse

from recommender.admin.base import (
    VIEW_HISTORY,
    ReadOnlyAdmin,
    Route,
    get_query_parameter,
    require_permissions,
)
from recommender.core.data import names
from recommender.models import Cluster, Listing

_PAGE_SIZE = 50


@admin.register(Cluster)
class ClusterAdmin(ReadOnlyAdmin):
    has_default_views = False

    def get_routes(self) -> dict[str, Route]:
        return {
            "changelist": Route("", self.list_clusters, ["view_cluster"]),
            "trace": Route("trace/", self.show_trace, ["view_cluster", "view_listing"]),
        }

    def list_clusters(self, request: HttpRequest) -> HttpResponse:
        from recommender.services.diagnostics.alternatives_trace import get_clusters  # slow import

        search_text = get_query_parameter(request, "q")
        cluster_index = get_clusters()
        page = Paginator(range(cluster_index.count_matching(search_text)), _PAGE_SIZE).get_page(
            get_query_parameter(request, "p")
        )
        clusters = cluster_index.get_page((page.number - 1) * _PAGE_SIZE, _PAGE_SIZE, search_text)
        return self.render_page(
            request, "clusters", "Clusters", search_text=search_text, clusters=clusters, page=page
        )

    def show_trace(self, request: HttpRequest) -> HttpResponse:
        from recommender.services.diagnostics import alternatives_trace
        from recommender.services.lists import UnknownListingError

        parameters = {
            name: get_query_parameter(request, name)
            for name in ("item_id", "recommender", "query", "user_id", "placement")
        }
        if parameters["user_id"]:
            require_permissions(request, VIEW_HISTORY)  # the trace would reveal the user's searches
        if parameters["recommender"] not in names.ALTERNATIVES:
            parameters["recommender"] = names.DEFAULT_ALTERNATIVES
        context: dict[str, Any] = {}
        if parameters["item_id"]:
            try:
                context["report"] = alternatives_trace.trace_alternatives(**parameters)
            except UnknownListingError as error:
                context["error"] = str(error)
            context["seed"] = Listing.objects.filter(pk=parameters["item_id"]).first()
        return self.render_page(
            request,
            "trace",
            "Trace alternatives",
            parameters=parameters,
            recommenders=names.ALTERNATIVES,
            **context,
        )
