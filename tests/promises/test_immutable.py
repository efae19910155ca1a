"""A version's bytes never change, and raw SQL cannot rewrite history."""

import psycopg
import pytest
from django.db import IntegrityError, connection

from registry import fragments
from registry.models import AuditEntry, FragmentVersion, Release, Review, Version

HISTORY = [Version, Version.fragments.through, FragmentVersion, Release, Review, AuditEntry]


@pytest.mark.django_db(transaction=True)
def test_raw_sql_cannot_update_or_delete_history(cast):
    fragment = fragments.create(actor=cast.editor.actor, name="legal")
    fragments.save(actor=cast.editor.actor, fragment=fragment, text="No advice.", message="m")
    cast.release({"system": [{"include": "legal@1"}]})
    for model in HISTORY:
        table, before = model._meta.db_table, list(model.objects.values())
        assert before
        for statement in (f"UPDATE {table} SET id = id + 100", f"DELETE FROM {table}"):
            with pytest.raises(IntegrityError, match="append-only"), connection.cursor() as cursor:
                cursor.execute(statement)
        assert list(model.objects.values()) == before


def test_a_real_server_refuses_to_truncate_history_too(stack):
    with psycopg.connect(stack.database_url, autocommit=True) as database:
        for model in HISTORY:
            with pytest.raises(psycopg.IntegrityError, match="append-only"):
                database.execute(f"TRUNCATE {model._meta.db_table} CASCADE")
