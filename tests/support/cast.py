"""The fixed cast of every test, and the prefix `support` that they work on."""

from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from threading import Barrier

import pytest
from django.db import connection
from rest_framework.test import APIClient

from registry.access import SYSTEM, Actor
from registry.accounts import tokens
from registry.models import Environment, Grant, Prefix, Team, User, Version
from registry.prompts import prefixes, versions
from registry.releasing import changes, releases, reviews, rollback


class Api(APIClient):
    """Speaks JSON under /api/v1: `api.post("/prefixes", {"name": "x"})`."""

    default_format = "json"
    # A new handler would set up the middleware, and so list every static file, for each client.
    shared_handler = APIClient().handler

    def __init__(self, **options):
        super().__init__(**options)
        self.handler = self.shared_handler

    def generic(self, method, path, *args, **kwargs):
        path = path if path.startswith(("/api/", "http")) else f"/api/v1{path}"
        return super().generic(method, path, *args, **kwargs)


class Person:
    def __init__(self, name, role="member", **scope):
        self.user = User.objects.create_user(name, role=role, email=f"{name}@example.com")
        self.scope = scope

    @cached_property
    def _issued(self):
        return tokens.issue_token(actor=SYSTEM, user=self.user, **self.scope)

    @property
    def token(self):
        return self._issued[0]

    @property
    def secret(self):
        return self._issued[1]

    @property
    def actor(self):
        return Actor(self.user, self.token if self.scope else None)

    @property
    def api(self):
        return Api(headers={"Authorization": f"Bearer {self.secret}"})


class Cast:
    """`owner` is in the owning team, `editor` and `viewer` hold grants, `outsider` holds none."""

    def __init__(self):
        self.admin = Person("admin", "admin")
        self.owner = Person("owner")
        self.editor = Person("editor")
        self.viewer = Person("viewer")
        self.outsider = Person("outsider")
        self.agent = Person("agent", "agent", prefixes=["support"])
        self.team = Team.objects.create(name="platform")
        self.team.members.add(self.owner.user)
        self.prefix = self.add_prefix("support")

    def add_prefix(self, name):
        prefix = Prefix.objects.create(name=name, owner=self.team)
        Environment.objects.create(prefix=prefix, name="staging", protected=False)
        Environment.objects.create(prefix=prefix, name="production")
        Grant.objects.create(prefix=prefix, user=self.editor.user, role="editor")
        Grant.objects.create(prefix=prefix, user=self.viewer.user, role="viewer")
        return prefix

    def add_owner(self, name, section="", prefix=None):
        person, prefix = Person(name), prefix or self.prefix
        Grant.objects.create(prefix=prefix, user=person.user, role="owner", section=section)
        return person

    def environment(self, name="production", prefix=None):
        return prefixes.get_environment(prefix or self.prefix, name)

    def save(self, document, prefix=None, by=None, message="An edit", **options):
        """`document` is a mapping, a Document, or the text of a single section."""
        if isinstance(document, str):
            document = sections(persona=document)
        actor, prefix = (by or self.editor).actor, prefix or self.prefix
        return versions.save_version(
            actor=actor, prefix=prefix, document=document, message=message, **options
        )[0]

    def propose(self, version, environment="production", prefix=None, by=None, **options):
        """`version` is a Version, or whatever `save` takes."""
        if not isinstance(version, Version):
            version = self.save(version, prefix, by)
        options = {"actor": (by or self.editor).actor, "reason": "A reason", **options}
        return changes.propose_change(version=version, environment=environment, **options)

    def release(self, version, environment="production", **options):
        """Propose, approve and release, with an override if a check objects."""
        change = self.propose(version, environment, **options)
        reviews.approve_change(actor=self.owner.actor, change=change)
        return releases.release_change(actor=self.admin.actor, change=change, override="A test")

    def roll_back(self, environment="production", prefix=None, by=None, **options):
        options = {"actor": (by or self.editor).actor, "reason": "It broke", **options}
        return rollback.roll_back(environment=self.environment(environment, prefix), **options)


def at_once(*calls):
    """Each call's result, with every call on its own connection and all starting together."""
    start = Barrier(len(calls))

    def run(call):
        try:
            connection.ensure_connection()
            start.wait()
            return call()
        finally:
            connection.close()

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(run, calls))


def sections(**texts):
    """A document of these system sections."""
    return {"system": [{"name": name, "text": text} for name, text in texts.items()]}


@pytest.fixture
def cast(db):
    return Cast()
