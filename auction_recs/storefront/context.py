"""The per-request state of the storefront, and the decorator that authorizes its views."""

import json
import logging
import re
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from datetime import timedelta
from functools import cached_property, wraps
from secrets import token_hex
from typing import Any

from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import BadRequest
from django.db import InterfaceError, OperationalError
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import redirect, render
from django.template.loader import render_to_string
from django.utils.cache import add_never_cache_headers
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_http_methods, require_safe

from auction_recs.options import StorefrontOptions
from auction_recs.storefront.categories import CategoryMenu, load_category_menu
from auction_recs.storefront.history import HistoryEvent, load_event_listings, load_recent_events
from evaluation.simulator.size import DEMO
from recommender.conf import get_settings
from recommender.core.recommenders.registry import RECOMMENDERS
from recommender.files.errors import DataError
from recommender.models import Listing, Site
from recommender.services.db.server import ReadOnlyDatabaseError
from recommender.services.ingestion.json_ingest import ingest_events
from recommender.services.ingestion.visitors import sign_visitor
from recommender.services.lists import ListQuery, UnknownListingError
from recommender.services.live import live
from recommender.services.registry.recommenders_in_use import get_default_recommender
from recommender.services.registry.store_errors import StoreUnavailableError
from recommender.services.serving.api_keys import get_same_origin_key
from recommender.services.serving.blocklist import Blocklist
from recommender.services.serving.rules import get_active_rules

logger = logging.getLogger(__name__)

PREVIEW_PERMISSION = "recommender.view_history"
CONTENT_SECURITY_POLICY = (
    "default-src 'self'; img-src 'self' http: https:; object-src 'none'; base-uri 'none'; "
    "form-action 'self'; frame-ancestors 'none'"
)
_COOKIE_NAME = "shopper"
_DEMO_COOKIE_AGE = timedelta(days=365)  # the preview's cookie names a real user, so it has none
_TRACKER_KEY_NAME = "Demo storefront"
_GUEST_PREFIX = "guest-"
_SIMULATED_USER_ID = re.compile(r"(?:buyer|seller)-([1-9][0-9]*)")


@dataclass
class ShopperPreferences:
    """Stored as JSON in a signed cookie, so the field names must not change."""

    guest_id: str = field(default_factory=lambda: _GUEST_PREFIX + token_hex(6))
    user_id: str = ""  # the user to impersonate
    recommender: str = ""


@dataclass
class StorefrontContext:
    """Passed to every view, and to every template as `shop`."""

    request: HttpRequest
    is_demo: bool
    preferences: ShopperPreferences

    @cached_property
    def user_id(self) -> str:
        if self.preferences.user_id and self.can_impersonate(self.preferences.user_id):
            return self.preferences.user_id
        return self.preferences.guest_id if self.is_demo else ""

    def can_impersonate(self, user_id: str) -> bool:
        """The demo allows only simulated users: it is public, and may also hold real ones."""
        if not self.is_demo or user_id == self.preferences.guest_id:
            return True
        match = _SIMULATED_USER_ID.fullmatch(user_id)
        return match is not None and int(match[1]) <= DEMO.users

    def can_list_user(self, user_id: str) -> bool:
        """Return whether `user_id` may appear among the sample buyers."""
        return not user_id.startswith(_GUEST_PREFIX) and self.can_impersonate(user_id)

    @cached_property
    def category_menu(self) -> CategoryMenu:
        return load_category_menu(self._blocklist.category_keys)

    @cached_property
    def history(self) -> list[HistoryEvent]:
        """The user's events, newest first."""
        return load_recent_events(self.user_id)

    @cached_property
    def _blocklist(self) -> Blocklist:
        rules = get_active_rules(time.time())
        with live() as state:
            return Blocklist.from_rules(rules, state.engine.state.index.taxonomy)

    def is_blocked(self, listing: Listing) -> bool:
        return self._blocklist.is_blocked_by_id(
            listing.item_id, listing.category_id, listing.seller_id
        )

    def load_listing(self, item_id: str) -> Listing:
        """Raise Http404 if `item_id` is unknown or blocked."""
        listing = Listing.objects.filter(pk=item_id).first()
        if listing is None or self.is_blocked(listing):
            raise Http404
        return listing

    def load_visible_listings(self, events: list[HistoryEvent]) -> dict[str, Listing]:
        """Return the stored, unblocked listings of `events` by item id, in the same order."""
        listings = load_event_listings(events).values()
        return {listing.item_id: listing for listing in listings if not self.is_blocked(listing)}

    @property
    def recommender(self) -> str:
        """The selected recommender, or "" for the default."""
        name = self.preferences.recommender
        return name if name in RECOMMENDERS else ""

    @property
    def currency_sign(self) -> str:
        return get_settings(StorefrontOptions).currency_sign or ("£" if self.is_demo else "")

    @property
    def is_recording(self) -> bool:
        """Whether this request writes events and impressions."""
        return self.is_demo and self.request.method != "HEAD"

    @cached_property
    def tracker_key(self) -> str | None:
        """The tracker script's publishable key, or None if it is revoked or nothing is recorded."""
        return get_same_origin_key(_TRACKER_KEY_NAME) if self.is_recording else None

    @property
    def visitor_token(self) -> str:
        return sign_visitor(self.user_id).token

    @cached_property
    def form_token(self) -> str:
        """Identifies this response's forms, so that a resubmitted order is applied once."""
        return token_hex(16)

    @property
    def return_url(self) -> str:
        """The `next` of this page's forms. A cursor would not outlast a change of recommender."""
        if self.request.method == "POST":
            return ""
        parameters = self.request.GET.copy()
        parameters.pop("cursor", None)
        return f"{self.request.path}?{parameters.urlencode()}".removesuffix("?")

    def redirect_back(self, default_url: str) -> HttpResponse:
        """Redirect to the form's `next` if it is a path on this site."""
        url = self.request.POST.get("next", "")
        is_local = url.startswith("/") and url_has_allowed_host_and_scheme(url, allowed_hosts=None)
        return HttpResponseRedirect(url if is_local else default_url)

    def build_query(self, placement: str, **fields: Any) -> ListQuery:
        placement = f"storefront-{placement}"
        return ListQuery(self.user_id, placement=placement, record=self.is_recording, **fields)

    def record_event(self, event_type: str, *, request_id: str = "", **fields: Any) -> None:
        """Ingest a browsing event, unless it repeats the previous one, as on a reload."""
        if not self.is_recording:
            return
        if self.history and self.history[0].is_repeated_by(request_id, **fields):
            return
        event = {"user_id": self.user_id, "type": event_type, "event_id": token_hex(16), **fields}
        if rejections := ingest_events([event | {"request_id": request_id}]).rejected:
            raise BadRequest(rejections[0].message)

    def render_page(
        self, template_name: str, status: int = 200, /, **context: object
    ) -> HttpResponse:
        """Render `storefront/{template_name}.html` with `context`."""
        base_context = {
            "shop": self,
            "recommenders": RECOMMENDERS,
            "default_recommender": get_default_recommender(),
        }
        template_path = f"storefront/{template_name}.html"
        return render(self.request, template_path, base_context | context, status=status)

    def render_error(self, status: int, heading: str, text: str) -> HttpResponse:
        """Return an error page that has the storefront's navigation."""
        return self.render_page("error", status, heading=heading, text=text)


type StorefrontView = Callable[[StorefrontContext], HttpResponse]
type DjangoView = Callable[[HttpRequest], HttpResponse]


def storefront_page(view: StorefrontView) -> DjangoView:
    """Serve `view` for GET and HEAD."""
    return require_safe(_adapt_view(view))


def storefront_action(view: StorefrontView) -> DjangoView:
    """Serve `view` for POST. A GET, as after a login, is redirected to the front page."""

    @wraps(view)
    def call_if_posted(shop: StorefrontContext) -> HttpResponse:
        return view(shop) if shop.request.method == "POST" else redirect("storefront:front")

    return require_http_methods(["GET", "POST"])(_adapt_view(call_if_posted))


def _adapt_view(view: StorefrontView) -> DjangoView:
    """Adapt `view` for Django. It is public on demo data, and otherwise for permitted staff."""

    @wraps(view)
    def handle_request(request: HttpRequest) -> HttpResponse:
        try:
            response = _authorize_and_call(request, view)
        except (InterfaceError, OperationalError) as error:
            logger.warning("Database error in a storefront view: %s", error)
            response = render_outage_notice(error)
        response["Content-Security-Policy"] = CONTENT_SECURITY_POLICY
        add_never_cache_headers(response)
        return response

    return handle_request


def render_notice(status: int, heading: str, text: str) -> HttpResponse:
    """Return an error page with the HTTP `status`. It runs no query."""
    content = render_to_string("storefront/notice.html", {"heading": heading, "text": text})
    return HttpResponse(content, status=status)


def describe_outage(error: Exception) -> str:
    match error:
        case StoreUnavailableError():
            return "The artifact store is unavailable."
        case ReadOnlyDatabaseError():
            return "The database is read-only."
        case _:
            return "The database is unreachable."


def render_outage_notice(error: Exception) -> HttpResponse:
    """Return the 503 page for an `error` of the database or the artifact store."""
    response = render_notice(503, "Service unavailable", describe_outage(error))
    response["Retry-After"] = 1
    return response


def _authorize_and_call(request: HttpRequest, view: StorefrontView) -> HttpResponse:
    is_demo = Site.get_current().is_demo
    if not is_demo:
        user = request.user
        if not user.is_authenticated:
            return redirect_to_login(request.get_full_path())
        if not (user.is_staff and user.has_perm(PREVIEW_PERMISSION)):
            text = f"The preview shows browsing histories, so it requires {PREVIEW_PERMISSION}."
            return render_notice(403, "For staff only", text)
    old_cookie = request.get_signed_cookie(_COOKIE_NAME, default="{}")
    shop = StorefrontContext(request, is_demo, ShopperPreferences(**json.loads(old_cookie or "{}")))
    try:
        response = view(shop)
    except Http404, UnknownListingError:
        response = shop.render_error(404, "Going, going, gone", "There is nothing at this address.")
    except (BadRequest, DataError) as error:
        response = shop.render_error(400, "Invalid request", str(error))
    new_cookie = json.dumps(asdict(shop.preferences))
    if new_cookie != old_cookie:
        response.set_signed_cookie(
            _COOKIE_NAME,
            new_cookie,
            max_age=_DEMO_COOKIE_AGE if is_demo else None,
            httponly=True,
            samesite="Lax",
            secure=request.is_secure(),
        )
    return response
