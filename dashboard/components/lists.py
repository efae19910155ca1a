"""List pages. Django's changelist searches, filters and paginates, and our template draws."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain
from typing import Any
from urllib.parse import urlencode

from django.contrib import admin
from django.contrib.admin.exceptions import DisallowedModelAdminLookup
from django.contrib.admin.options import IncorrectLookupParameters
from django.contrib.admin.views.main import ChangeList
from django.core.paginator import Page, Paginator
from django.db.models import Model, QuerySet
from django.http import HttpResponse, QueryDict, StreamingHttpResponse
from django.shortcuts import render

from dashboard.site import AdminRequest, site
from prefixledger.errors import BadInput
from registry.spreadsheet import stream_csv

PAGE_SIZE = 50
DATE_LOOKUPS = {"created_at__date__gte", "created_at__date__lte"}


def paginate(request: AdminRequest, rows: Any, size: int = PAGE_SIZE) -> Page:
    return Paginator(rows, size).get_page(request.GET.get("p"))


class ListAdmin(admin.ModelAdmin):
    """A read-only list. A subclass's `get_queryset` gives the rows that `request.actor` may see."""

    list_per_page = PAGE_SIZE
    list_max_show_all = 0
    show_full_result_count = False
    show_facets = admin.ShowFacets.NEVER
    title = ""  # It defaults to the name of the page.
    filter_by_date = False
    csv_columns: dict[str, str] = {}  # Maps each column's heading to its field lookup.

    def lookup_allowed(self, lookup: str, value: str, request: Any = None) -> bool:
        # Any other lookup could reveal a column that the page does not show.
        names = {getattr(option, "parameter_name", "") for option in self.list_filter}
        return lookup in names or (self.filter_by_date and lookup in DATE_LOOKUPS)

    def get_changelist_instance(self, request: Any) -> ChangeList:
        # The search form sends its empty date fields too, and Django would refuse them.
        request.GET = QueryDict(urlencode({k: v for k, v in request.GET.items() if v}))
        try:
            return super().get_changelist_instance(request)
        except (IncorrectLookupParameters, DisallowedModelAdminLookup):
            raise BadInput("This list has no such page, filter or date.") from None

    def get_context(self, request: AdminRequest, rows: Sequence[Any]) -> dict[str, Any]:
        """Return what the template needs besides the rows of this page."""
        return {}

    def get_csv_rows(self, rows: QuerySet[Any]) -> Iterable[Iterable[object]]:
        values = rows.prefetch_related(None).values_list(*self.csv_columns.values())
        return chain([self.csv_columns], values.iterator())

    def show_list(self, request: AdminRequest, name: str) -> HttpResponse:
        changelist = self.get_changelist_instance(request)
        rows = list(changelist.result_list)
        context = self.get_context(request, rows) | {
            "title": self.title or name.capitalize(),
            "cl": changelist,
            "rows": rows,
            "page": changelist.paginator.get_page(changelist.page_num),
            "export": self.csv_columns and f"admin:{name}_csv",
        }
        return render(request, f"dashboard/{name}.html", context)

    def export_list(self, request: AdminRequest, name: str) -> StreamingHttpResponse:
        rows = self.get_changelist_instance(request).queryset
        return stream_csv(f"{name}.csv", self.get_csv_rows(rows))


def register_list(model: type[Model], name: str) -> Callable[[type[ListAdmin]], type[ListAdmin]]:
    """Serve NAME/ from the template dashboard/NAME.html, and the same rows as NAME.csv.

    Unlike `admin.register`, this opens the list to everyone and adds no pages that edit rows.
    """

    def add(admin_class: type[ListAdmin]) -> type[ListAdmin]:
        model_admin = admin_class(model, site)
        site.page(f"{name}/", name)(partial(model_admin.show_list, name=name))
        if model_admin.csv_columns:
            site.page(f"{name}.csv", f"{name}_csv")(partial(model_admin.export_list, name=name))
        return admin_class

    return add


def filter_by(name: str, lookup: str = "") -> type[admin.SimpleListFilter]:
    """Make a filter that offers only the values in rows that the reader may see."""
    lookup = lookup or name

    class VisibleValuesFilter(admin.SimpleListFilter):
        title = parameter_name = name
        template = "dashboard/parts/filter.html"

        def lookups(self, request: Any, model_admin: Any) -> list[tuple[str, str]]:
            values = model_admin.get_queryset(request).order_by(lookup).values_list(lookup)
            return [(value, value) for (value,) in values.distinct() if value]

        def has_output(self) -> bool:
            return True

        def queryset(self, request: Any, queryset: QuerySet[Any]) -> QuerySet[Any]:
            return queryset.filter(**{lookup: self.value()}) if self.value() else queryset

    return VisibleValuesFilter
