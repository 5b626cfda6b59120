"""The routes of the REST API."""

from django.urls import path, re_path
from drf_spectacular.views import SpectacularAPIView, SpectacularSwaggerView

from recommender.api import (
    ingest_views,
    list_views,
    price_views,
    probe_views,
    related_views,
    segment_views,
    tracking_views,
    user_views,
)
from recommender.api.audience_views import AudienceView
from recommender.api.endpoint import Endpoint, handle_not_found

_VIEWS_BY_ROUTE: dict[str, type[Endpoint]] = {
    "recommendations": list_views.RecommendationsView,
    "front-page": list_views.FrontPageView,
    "alternatives": list_views.AlternativesView,
    "related": related_views.RelatedView,
    "rerank": related_views.RerankView,
    "search": list_views.SearchView,
    "suggest": list_views.SuggestView,
    "price-estimate": price_views.PriceEstimateView,
    "audience": AudienceView,
    "events": ingest_views.EventsView,
    "items": ingest_views.ItemsView,
    "items/snapshot": ingest_views.SnapshotView,
    "categories": ingest_views.CategoriesView,
    "segment/v1/batch": segment_views.SegmentBatchView,
    "track": tracking_views.TrackView,
    "visitors/anonymous": tracking_views.AnonymousVisitorView,
    "visitors/sign": tracking_views.VisitorSigningView,
    "users": user_views.UserErasureView,
    "users/merge": user_views.UserMergeView,
    "users/export": user_views.UserExportView,
}

app_name = "api"
urlpatterns = [
    *(path(f"api/v1/{name}", view.as_view(), name=name) for name, view in _VIEWS_BY_ROUTE.items()),
    re_path(r"^api/v1/", handle_not_found),
    path("healthz", probe_views.HealthView.as_view(), name="healthz"),
    path("readyz", probe_views.ReadinessView.as_view(), name="readyz"),
    path("metrics", probe_views.MetricsView.as_view(), name="metrics"),
    path("api/schema/", SpectacularAPIView.as_view(), name="schema"),
    path("api/docs/", SpectacularSwaggerView.as_view(url_name="api:schema"), name="docs"),
]
