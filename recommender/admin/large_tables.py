"""Change lists of tables with millions of rows: no COUNT query, and only index scans."""

from datetime import timedelta
from typing import Any, ClassVar

from django.contrib import messages
from django.contrib.admin import ShowFacets
from django.core.exceptions import ValidationError
from django.db.models import F, Q, QuerySet
from django.forms import DateTimeField
from django.http import HttpRequest
from django.utils.functional import cached_property
from unfold.contrib.filters.admin import TextFilter
from unfold.paginator import InfinitePaginator
from unfold.views import ChangeList

from recommender.admin.base import ReadOnlyAdmin

_MAX_PAGE_COUNT = 200  # older rows are reached by a search or the time filter


class _UncountedPaginator(InfinitePaginator):
    @cached_property
    def count(self) -> int:
        return int(_MAX_PAGE_COUNT * self.per_page)


class _FixedOrderChangeList(ChangeList):
    model_admin: LargeTableAdmin

    def get_ordering(self, request: HttpRequest, queryset: QuerySet[Any]) -> list[Any]:
        """Ignore the `o` parameter, and add no tie-breaker: either would need a sort."""
        timestamp = F(self.model_admin.timestamp_field)
        # Adding a zero interval stops PostgreSQL from scanning the whole time index for one id.
        return [(timestamp + timedelta() if self.query or self.id_filters else timestamp).desc()]

    @property
    def id_filters(self) -> dict[str, str]:
        return {
            name: self.params[name] for name in self.model_admin.id_lookups if name in self.params
        }


class BeforeTimeFilter(TextFilter):
    title = "time, such as 2027-01-31 14:00 (shows what came before it)"
    parameter_name = "before"

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        try:
            cutoff = DateTimeField(required=False).clean(self.value())
        except ValidationError:
            messages.error(request, "The time filter is not a time, such as 2027-01-31 14:00.")
            return queryset.none()
        return queryset.filter(**{f"{self._timestamp_field}__lt": cutoff}) if cutoff else queryset

    def lookups(self, request: HttpRequest, model_admin: Any) -> tuple[()]:
        self._timestamp_field = model_admin.timestamp_field
        return ()


class LargeTableAdmin(ReadOnlyAdmin):
    """`timestamp_field` and each of `search_fields` must lead an index. Searches match exactly."""

    paginator = _UncountedPaginator
    list_per_page = 50
    list_max_show_all = 0
    show_full_result_count = False
    show_facets = ShowFacets.NEVER
    sortable_by = ()
    list_before_template = "admin/console/id_filters.html"  # type: ignore[assignment]
    list_filter: ClassVar[list[Any]] = [BeforeTimeFilter]
    list_filter_submit = True
    timestamp_field: str
    id_lookups: tuple[str, ...] = ()  # query parameters that links from other pages use

    def get_changelist(self, request: HttpRequest, **_: Any) -> type[ChangeList]:
        return _FixedOrderChangeList

    def lookup_allowed(self, lookup: str, value: str, request: HttpRequest | None = None) -> bool:
        return lookup in (*self.id_lookups, BeforeTimeFilter.parameter_name) and "\0" not in value

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[Any], search_term: str
    ) -> tuple[QuerySet[Any], bool]:
        if not (term := search_term.strip()):
            return queryset, False
        return queryset.filter(Q(**dict.fromkeys(self.search_fields, term), _connector=Q.OR)), False
