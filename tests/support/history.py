"""Django empties the test database by truncating it, which its history tables refuse."""

import pytest
from django.db import connection


def guard_against_truncation(switch):
    with connection.cursor() as cursor:
        cursor.execute("SELECT tgrelid::regclass FROM pg_trigger WHERE tgname = 'never_emptied'")
        for (table,) in cursor.fetchall():
            cursor.execute(f"ALTER TABLE {table} {switch} TRIGGER never_emptied")


@pytest.fixture(scope="session")
def django_db_setup(django_db_setup, django_db_blocker):
    with django_db_blocker.unblock():
        guard_against_truncation("DISABLE")
