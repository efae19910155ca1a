"""A version's bytes never change, and raw SQL cannot rewrite history."""

import pytest
from django.db import IntegrityError, connection, transaction

from registry.models import AuditEntry, FragmentVersion, Release, Review, Version
from registry.prompts import fragments
from tests.support.history import guard_against_truncation

HISTORY = [Version, Version.fragments.through, FragmentVersion, Release, Review, AuditEntry]


def assert_refused(statement):
    with pytest.raises(IntegrityError, match="append-only"), transaction.atomic():
        connection.cursor().execute(statement)


def test_raw_sql_cannot_update_or_delete_history(cast):
    fragment = fragments.create_fragment(actor=cast.editor.actor, name="legal")
    fragments.save_version(
        actor=cast.editor.actor, fragment=fragment, text="No advice.", message="m"
    )
    cast.release({"system": [{"include": "legal@1"}]})
    for model in HISTORY:
        table, before = model._meta.db_table, list(model.objects.values())
        assert before
        for statement in (f"UPDATE {table} SET id = id + 100", f"DELETE FROM {table}"):
            assert_refused(statement)
        assert list(model.objects.values()) == before


def test_raw_sql_cannot_truncate_history(db):
    guard_against_truncation("ENABLE")
    for model in HISTORY:
        assert_refused(f"TRUNCATE {model._meta.db_table} CASCADE")
