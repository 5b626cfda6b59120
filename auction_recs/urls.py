from django.contrib import admin
from django.urls import include, path

handler400 = "auction_recs.error_views.handle_bad_request"
handler403 = "auction_recs.error_views.handle_permission_denied"
handler404 = "auction_recs.error_views.handle_not_found"
handler500 = "auction_recs.error_views.handle_server_error"

urlpatterns = [
    path("admin/", admin.site.urls),
    path("", include("recommender.api.urls")),
    path("", include("auction_recs.storefront.urls")),
]
