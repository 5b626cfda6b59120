"""The sidebar, limited to the pages that the user has permission to open."""

from typing import Any, NamedTuple

from django.http import HttpRequest
from django.urls import reverse

from recommender.admin.base import VIEW_HISTORY, has_permissions
from recommender.admin.logs import EMPTY_SEARCH_PERMISSIONS, SUSPECTED_TRAFFIC_PERMISSIONS

_POLL_HEADER = "X-Poll"  # sent by polling.js


class _SidebarEntry(NamedTuple):
    title: str
    icon: str
    url_name: str  # in the `admin` namespace
    permissions: list[str]


def _link_changelist(title: str, icon: str, model: str, *extra_permissions: str) -> _SidebarEntry:
    """`model` is `app_label.model_name`, or only the name for the `recommender` app."""
    app_label, _, name = model.rpartition(".")
    app_label = app_label or "recommender"
    permissions = [f"{app_label}.view_{name}", *extra_permissions]
    return _SidebarEntry(title, icon, f"{app_label}_{name}_changelist", permissions)


_GROUPS: dict[str, list[_SidebarEntry]] = {
    "": [
        _SidebarEntry("Overview", "monitoring", "index", []),
        _link_changelist("User inspector", "person_search", "history"),
    ],
    "Data": [
        _link_changelist("Listings", "sell", "listing"),
        _link_changelist("Categories", "account_tree", "category"),
        _link_changelist("Events", "ads_click", "event", VIEW_HISTORY),
        _link_changelist("Lists served", "view_list", "impression", VIEW_HISTORY),
        _SidebarEntry(
            "Suspected traffic",
            "smart_toy",
            "recommender_event_suspects",
            SUSPECTED_TRAFFIC_PERMISSIONS,
        ),
        _link_changelist("Uploads", "upload_file", "upload"),
    ],
    "Recommending": [
        _link_changelist("Models", "model_training", "modelversion"),
        _link_changelist("Rules", "rule", "rule"),
        _link_changelist("Synonyms", "translate", "synonym"),
        _SidebarEntry(
            "Empty searches",
            "search_off",
            "recommender_impression_searches",
            EMPTY_SEARCH_PERMISSIONS,
        ),
        _link_changelist("Clusters", "bubble_chart", "cluster"),
        _SidebarEntry(
            "Trace alternatives",
            "route",
            "recommender_cluster_trace",
            ["view_cluster", "view_listing"],
        ),
    ],
    "Measuring": [
        _link_changelist("Experiments", "science", "experiment"),
        _SidebarEntry(
            "Query coverage", "show_chart", "recommender_experiment_coverage", ["view_experiment"]
        ),
        _link_changelist("Evaluation runs", "replay", "evaluation.evaluationrun"),
    ],
    "Running": [
        _link_changelist("Schedules", "schedule", "django_celery_beat.periodictask"),
        _link_changelist("Batch jobs", "outgoing_mail", "batchjob"),
        _link_changelist("Failed tasks", "error", "taskfailure"),
        _link_changelist("Privacy log", "policy", "privacyaction"),
        _link_changelist("API keys", "key", "apikey"),
        _link_changelist("Staff", "person", "auth.user"),
        _link_changelist("Groups", "group", "auth.group"),
    ],
}


class Page(NamedTuple):
    title: str
    url: str


def list_all_pages() -> list[Page]:
    return [_get_page(entry) for entries in _GROUPS.values() for entry in entries]


def _find_current_page(request: HttpRequest) -> Page | None:
    """Return the sidebar's page that is, or most closely contains, the requested one."""
    home, *pages = (page for entries in _list_permitted_pages(request).values() for page in entries)
    if request.path == home.url:
        return home
    ancestors = [page for page in pages if request.path.startswith(page.url)]
    return max(ancestors, key=lambda page: len(page.url), default=None)


def build_global_context(request: HttpRequest) -> dict[str, Any]:
    """Unfold's GLOBAL_CALLBACK. A poll must leave the messages for the next page."""
    context = {"current_page": _find_current_page(request)}
    return context | {"messages": ()} if _POLL_HEADER in request.headers else context


def build_sidebar(request: HttpRequest) -> list[dict[str, Any]]:
    current_page = _find_current_page(request)
    return [
        {
            "title": title,
            "items": [
                {
                    "title": page.title,
                    "icon": icon,
                    "link": page.url,
                    "active": page == current_page,
                }
                for page, icon in icon_by_page.items()
            ],
        }
        for title, icon_by_page in _list_permitted_pages(request).items()
        if icon_by_page
    ]


def _get_page(entry: _SidebarEntry) -> Page:
    return Page(entry.title, reverse(f"admin:{entry.url_name}"))


def _list_permitted_pages(request: HttpRequest) -> dict[str, dict[Page, str]]:
    """Return the icon of each page that the user may open, by the title of its group."""
    return {
        title: {
            _get_page(entry): entry.icon
            for entry in entries
            if has_permissions(request, *entry.permissions)
        }
        for title, entries in _GROUPS.items()
    }
