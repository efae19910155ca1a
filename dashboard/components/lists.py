"""Lists. Django's changelist searches, filters and pages them, and a template draws the rows."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Any
from urllib.parse import urlencode

from django.contrib import admin
from django.contrib.admin.exceptions import DisallowedModelAdminLookup
from django.contrib.admin.options import IncorrectLookupParameters
from django.contrib.admin.views.main import ChangeList
from django.db.models import Model, QuerySet
from django.http import HttpResponse, QueryDict, StreamingHttpResponse
from django.shortcuts import render

from dashboard.site import AdminRequest, site
from prefixledger.errors import BadInput
from registry.spreadsheet import stream_csv

PAGE_SIZE = 50
DATE_LOOKUPS = {"created_at__date__gte", "created_at__date__lte"}


class ListAdmin(admin.ModelAdmin):
    """Its `get_queryset` narrows the rows to what `request.actor` may read."""

    list_per_page = PAGE_SIZE
    list_max_show_all = 0
    show_full_result_count = False
    show_facets = admin.ShowFacets.NEVER
    dated = False
    columns: dict[str, str] = {}  # The heading and the lookup of each column in the CSV file.

    def lookup_allowed(self, lookup: str, value: str, request: Any = None) -> bool:
        # Any other lookup could spell out a column that the page does not show.
        names = {getattr(option, "parameter_name", "") for option in self.list_filter}
        return lookup in names or (self.dated and lookup in DATE_LOOKUPS)

    def changelist(self, request: AdminRequest) -> ChangeList:
        # The search form sends its empty date fields too, and Django would refuse them.
        request.GET = QueryDict(urlencode({k: v for k, v in request.GET.items() if v}))
        try:
            return self.get_changelist_instance(request)
        except (IncorrectLookupParameters, DisallowedModelAdminLookup):
            raise BadInput("This list has no such page, filter or date.") from None

    def context(self, request: AdminRequest, rows: Sequence[Any]) -> dict[str, Any]:
        """What the template needs besides the rows of this page."""
        return {}

    def table(self, rows: QuerySet[Any]) -> Iterable[Iterable[object]]:
        values = rows.prefetch_related(None).values_list(*self.columns.values())
        return chain([self.columns], values.iterator())


def register_list(model: type[Model], name: str) -> Callable[[type[ListAdmin]], type[ListAdmin]]:
    """Serve NAME/ from the template dashboard/NAME.html, and the same rows as NAME.csv."""

    def add(listing_class: type[ListAdmin]) -> type[ListAdmin]:
        lister = listing_class(model, site)

        @site.page(f"{name}/", name)
        def page(request: AdminRequest) -> HttpResponse:
            changelist = lister.changelist(request)
            rows = list(changelist.result_list)
            context = {
                "title": name.capitalize(),
                "cl": changelist,
                "rows": rows,
                "page": changelist.paginator.page(
                    changelist.page_num if changelist.multi_page else 1
                ),
                "export": f"admin:{name}_csv" if lister.columns else None,
            }
            return render(
                request, f"dashboard/{name}.html", context | lister.context(request, rows)
            )

        def export(request: AdminRequest) -> StreamingHttpResponse:
            return stream_csv(f"{name}.csv", lister.table(lister.changelist(request).queryset))

        if lister.columns:
            site.page(f"{name}.csv", f"{name}_csv")(export)
        return listing_class

    return add


def filter_by(name: str, lookup: str = "") -> type[admin.SimpleListFilter]:
    """A filter that offers only the values in rows that the reader may see."""
    lookup = lookup or name

    class Filter(admin.SimpleListFilter):
        title = parameter_name = name
        template = "dashboard/parts/filter.html"

        def lookups(self, request: Any, model_admin: Any) -> list[tuple[str, str]]:
            values = model_admin.get_queryset(request).order_by(lookup).values_list(lookup)
            return [(value, value) for (value,) in values.distinct() if value]

        def has_output(self) -> bool:
            return True

        def queryset(self, request: Any, queryset: QuerySet[Any]) -> QuerySet[Any]:
            return queryset.filter(**{lookup: self.value()}) if self.value() else queryset

    return Filter
