"""Django's admin site, holding our pages in place of a set of pages for each table."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import URLPattern, URLResolver, path
from django.views.generic import RedirectView

from prefixledger.errors import BadInput
from registry.access import Actor, require_person
from registry.errors import Refusal
from registry.models import User

ViewFunction = TypeVar("ViewFunction", bound=Callable[..., Any])

ERROR_TITLES = {400: "That cannot be used", 403: "You may not do that", 404: "Not found"}


class AdminRequest(HttpRequest):
    user: User
    actor: Actor


class DashboardSite(admin.AdminSite):
    def __init__(self) -> None:
        super().__init__()
        self.pages: list[URLPattern | URLResolver] = []

    def page(self, route: str, name: str) -> Callable[[ViewFunction], ViewFunction]:
        """Serve a view to people who have signed in. The view asks `access` about the rest."""

        def add(view: ViewFunction) -> ViewFunction:
            self.pages.append(path(route, self.admin_view(_with_actor(view)), name=name))
            return view

        return add

    def get_urls(self) -> list[URLPattern | URLResolver]:
        return [
            path("login/", _redirect_to("account_login"), name="login"),
            path("logout/", _redirect_to("account_logout"), name="logout"),
            *self.pages,
        ]

    def has_permission(self, request: HttpRequest) -> bool:
        return request.user.is_active


def _redirect_to(name: str) -> Callable[..., Any]:
    return RedirectView.as_view(pattern_name=name, query_string=True)


def _with_actor(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    @wraps(view)
    def page(request: AdminRequest, **route: Any) -> HttpResponse:
        request.actor = Actor(request.user)
        try:
            require_person(request.actor)
            if "%00" in request.get_full_path():
                raise BadInput("The address holds a NUL character.")
            return view(request, **route)
        except (Refusal, BadInput) as refusal:
            status = getattr(refusal, "status", 400)
            context = {"title": ERROR_TITLES.get(status, "That was refused"), "refusal": refusal}
            return render(request, "admin/refused.html", context, status=status)

    return page


site = DashboardSite()
