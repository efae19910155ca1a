"""The site is Django's default admin site, so a plain `ModelAdmin` works on it, for admins."""

import importlib

import pytest
from django.contrib import admin
from django.http import HttpResponse
from django.test import Client
from django.urls import clear_url_caches, path

from config import urls
from registry.models import Prefix, Team, User

TEAMS = "/admin/registry/team/"


def reload_urls():
    importlib.reload(urls)
    clear_url_caches()


@pytest.fixture
def registered():
    @admin.register(Team)
    class PlainTeamAdmin(admin.ModelAdmin):
        list_display = ["name", "group"]
        list_filter = ["group"]
        search_fields = ["name"]

        def get_urls(self):
            view = self.admin_site.admin_view(lambda request: HttpResponse("A custom view"))
            return [path("custom/", view), *super().get_urls()]

    admin.site.register(Prefix, autocomplete_fields=["owner"])
    reload_urls()
    yield
    admin.site.unregister([Team, Prefix])
    reload_urls()


def list_addresses(cast):
    team = cast.prefix.owner_id
    return [
        *(TEAMS + page for page in ("", "add/", "custom/")),
        *(f"{TEAMS}{team}/{page}/" for page in ("change", "history", "delete")),
        f"/admin/registry/prefix/{cast.prefix.pk}/change/",
        "/admin/registry/",
        "/admin/jsi18n/",
        "/admin/autocomplete/?app_label=registry&model_name=prefix&field_name=owner",
    ]


def test_an_admin_lists_adds_changes_and_deletes_rows(cast, registered, signed_in):
    client = signed_in(cast.admin)
    assert f'href="{TEAMS}"' in client.get("/admin/").text
    assert {client.get(address).status_code for address in list_addresses(cast)} == {200}
    client.post(f"{TEAMS}add/", {"name": "search"})
    team = Team.objects.get(name="search")
    client.post(f"{TEAMS}{team.pk}/change/", {"name": "search", "group": "finders"})
    assert list(client.get(TEAMS, {"group": "finders"}).context["cl"].result_list) == [team]
    client.post(f"{TEAMS}{team.pk}/delete/", {"post": "yes"})
    assert not Team.objects.filter(name="search").exists()
    assert client.get("/admin/password_change/").url == "/accounts/password/change/"


def test_nobody_else_gets_in_not_even_a_former_superuser(cast, registered, signed_in):
    User.objects.filter(pk=cast.editor.user.pk).update(is_superuser=True, is_staff=True)
    for person in (cast.owner, cast.editor, cast.outsider, cast.agent):
        client = signed_in(person)
        assert TEAMS not in client.get("/admin/").text
        assert {client.get(address).status_code for address in list_addresses(cast)} == {403}
        assert client.post(f"{TEAMS}add/", {"name": "search"}).status_code == 403
    for address in list_addresses(cast):
        assert Client().get(address).url.startswith("/admin/login/")
    assert not Team.objects.filter(name="search").exists()


def test_the_pages_that_libraries_register_are_left_out(cast, registered, signed_in):
    client = signed_in(cast.admin)
    for page in ("auth/group", "account/emailaddress", "socialaccount/socialaccount"):
        assert client.get(f"/admin/{page}/").status_code == 404
