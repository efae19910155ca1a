"""A write, its audit row and its notifications commit together or not at all."""

from contextlib import suppress
from functools import partial
from itertools import count

import pytest
from django.apps import apps
from django.db import Error, connection

from registry.models import AuditEntry, Delivery
from registry.notifications import destinations, tasks
from registry.prompts import fragments
from registry.releasing import changes, releases, reviews
from tests.support.cast import sections

pytestmark = pytest.mark.django_db(transaction=True)


class Crash:
    """Ends the database session after so many writes, as the death of the process would."""

    def __init__(self, writes):
        self.left = writes

    def __call__(self, execute, sql, params, many, context):
        result = execute(sql, params, many, context)
        self.left -= sql.startswith(("INSERT", "UPDATE", "DELETE", "NOTIFY"))
        if not self.left:
            execute("SELECT pg_terminate_backend(pg_backend_pid())", None, False, context)
        return result


def everything():
    models = apps.get_app_config("registry").get_models(include_auto_created=True)
    return {model: list(model.objects.order_by("pk").values()) for model in models}


def crash_after_each_write(write):
    """How many crashes left nothing behind before the write got through."""
    before = everything()
    for writes in count(1):
        with connection.execute_wrapper(Crash(writes)), suppress(Error):
            write()
            break
        connection.close()
        assert everything() == before, f"a crash after write {writes} left something"
    assert AuditEntry.objects.count() > len(before[AuditEntry])
    assert Delivery.objects.count() > len(before[Delivery])
    return writes - 1


def test_a_crash_after_any_write_leaves_nothing(cast, settings):
    settings.GATE_CHECKS = []
    destinations.create_destination(
        actor=cast.admin.actor, name="all", channel="email", address="a@example.com"
    )
    fragment = fragments.create_fragment(actor=cast.editor.actor, name="legal")
    fragments.save_version(
        actor=cast.editor.actor, fragment=fragment, text="No advice.", message="m"
    )
    cast.release("a")
    version = cast.save({"system": [*sections(persona="a")["system"], {"include": "legal@1"}]})
    assert crash_after_each_write(partial(cast.propose, version, canary=10)) >= 5
    change, editor = version.changes.get(), cast.editor.actor
    cast.release("b")
    for write in (
        lambda: changes.rebase_change(actor=editor, change=change),
        lambda: reviews.approve_change(actor=cast.owner.actor, change=change, revision=2),
        lambda: releases.release_change(actor=editor, change=change),
        lambda: releases.raise_canary(actor=editor, environment=cast.environment(), percent=100),
        cast.roll_back,
    ):
        assert crash_after_each_write(write) >= 4
    assert cast.environment().live.kind == "rollback"


def test_a_rollback_commits_with_its_notifications_when_the_broker_is_down(cast, monkeypatch):
    for text in "ab":
        cast.release(text)

    def down(*args):
        raise ConnectionError

    monkeypatch.setattr(tasks.deliver, "apply_async", down)
    assert cast.roll_back() == cast.environment().live
    assert Delivery.objects.get(event="release.rolled_back").status == "pending"
