"""The category tree, with each category's most similar others."""

from django.contrib import admin
from django.contrib.admin.utils import unquote
from django.core.paginator import Paginator
from django.http import Http404, HttpRequest, HttpResponse

from recommender.admin.base import ReadOnlyAdmin, Route, get_query_parameter
from recommender.core.structures.hashing import hash_id
from recommender.models import Category

_PAGE_SIZE = 200
_ROW_SIMILAR_COUNT = 4
_DETAIL_SIMILAR_COUNT = 20


@admin.register(Category)
class CategoryAdmin(ReadOnlyAdmin):
    has_default_views = False

    def get_routes(self) -> dict[str, Route]:
        return {
            "changelist": Route("", self.show_tree, ["view_category"]),
            "change": Route("<path:object_id>/change/", self.show_tree, ["view_category"]),
        }

    def show_tree(self, request: HttpRequest, object_id: str = "") -> HttpResponse:
        from recommender.services.diagnostics.category_browser import CategoryBrowser  # slow import

        browser = CategoryBrowser.load()
        category_id = unquote(object_id)
        search_text = get_query_parameter(request, "q")
        path = browser.get_path(category_id)
        if category_id and not path:
            raise Http404("No category has this id.")
        rows = (
            [(key, 0) for key in browser.find_categories(search_text)]
            if search_text
            else browser.list_descendants(category_id)
        )
        page = Paginator(rows, _PAGE_SIZE).get_page(get_query_parameter(request, "p"))
        return self.render_page(
            request,
            "categories",
            path[-1].name if path else "Categories",
            path=path,
            search_text=search_text,
            current_node=browser.get_node(hash_id(category_id), _DETAIL_SIMILAR_COUNT)
            if path
            else None,
            nodes=[(browser.get_node(key, _ROW_SIMILAR_COUNT), depth) for key, depth in page],
            page=page,
        )
