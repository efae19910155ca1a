"""The default admin site, which serves our pages and those of any registered `ModelAdmin`."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import URLPattern, URLResolver, path
from django.views.generic import RedirectView

from prefixledger.errors import BadInput
from registry.access import Actor, require_admin, require_person
from registry.errors import Refusal
from registry.models import User

ViewFunction = TypeVar("ViewFunction", bound=Callable[..., Any])

ERROR_TITLES = {400: "That cannot be used", 403: "You may not do that", 404: "Not found"}
# django-allauth serves these pages of Django's admin.
ACCOUNT_PAGES = {
    "login": "account_login",
    "logout": "account_logout",
    "password_change": "account_change_password",
}


class AdminRequest(HttpRequest):
    user: User
    actor: Actor


class DashboardSite(admin.AdminSite):
    site_header = site_title = "Prefixledger"
    site_url = None
    final_catch_all_view = False

    def __init__(self) -> None:
        super().__init__()
        self.pages: list[URLPattern] = []

    def page(
        self, route: str, name: str, **arguments: Any
    ) -> Callable[[ViewFunction], ViewFunction]:
        """Serve a view to anyone who has signed in. The view checks what they may see and do."""

        def add(view: ViewFunction) -> ViewFunction:
            wrapped = self.admin_view(view, admins_only=False)
            self.pages.append(path(route, wrapped, arguments, name=name))
            return view

        return add

    def admin_view(self, view: Any, cacheable: bool = False, admins_only: bool = True) -> Any:
        """Set `request.actor` for a view, and show its refusals as error pages."""

        @wraps(view)
        def guarded(request: AdminRequest, *args: Any, **kwargs: Any) -> HttpResponse:
            request.actor = Actor(request.user)
            try:
                require_person(request.actor)
                if admins_only:
                    require_admin(request.actor, "open this page")
                if "%00" in request.get_full_path():
                    raise BadInput("The address holds a NUL character.")
                return view(request, *args, **kwargs)
            except (Refusal, BadInput) as error:
                status = getattr(error, "status", 400)
                context = {"title": ERROR_TITLES.get(status, "That was refused"), "error": error}
                return render(request, "dashboard/error.html", context, status=status)

        return super().admin_view(guarded, cacheable)

    def has_permission(self, request: HttpRequest) -> bool:
        return request.user.is_active

    def get_urls(self) -> list[URLPattern | URLResolver]:
        redirects = [
            path(f"{name}/", RedirectView.as_view(pattern_name=to, query_string=True), name=name)
            for name, to in ACCOUNT_PAGES.items()
        ]
        # Ours come first, so they replace Django's index and account pages.
        return [*redirects, *self.pages, *(super().get_urls() if self._registry else [])]


site = cast(DashboardSite, admin.site)
