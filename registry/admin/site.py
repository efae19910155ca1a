"""Django's admin site, holding our pages in place of a set of pages for each table."""

from collections.abc import Callable
from typing import Any, TypeVar

from django.contrib import admin
from django.http import HttpRequest
from django.urls import URLPattern, URLResolver, path

View = TypeVar("View", bound=Callable[..., Any])


class Site(admin.AdminSite):
    site_title = site_header = "Prefixledger"

    def __init__(self) -> None:
        super().__init__()
        self.pages: list[URLPattern | URLResolver] = []

    def page(self, route: str, name: str) -> Callable[[View], View]:
        def add(view: View) -> View:
            self.pages.append(path(route, self.admin_view(view), name=name))
            return view

        return add

    def get_urls(self) -> list[URLPattern | URLResolver]:
        return [path("login/", self.login, name="login"), *self.pages]

    def has_permission(self, request: HttpRequest) -> bool:
        return request.user.is_active


site = Site()
