from django.urls import path

from auction_recs.storefront import account, browsing, listing, ordering, pricing

app_name = "storefront"
urlpatterns = [
    path("", browsing.show_front_page, name="front"),
    path("browse", browsing.browse_listings, name="browse"),
    path("suggestions", browsing.list_suggestions, name="suggestions"),
    path("listing", listing.show_listing, name="listing"),
    path("order", ordering.submit_order, name="order"),
    path("sell", pricing.show_seller_page, name="sell"),
    path("activity", account.show_activity, name="activity"),
    path("buyers", account.show_buyers, name="buyers"),
    path("choose", account.update_preferences, name="choose"),
]
