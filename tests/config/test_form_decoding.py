import pytest
from django.http import QueryDict
from hypothesis import given
from hypothesis import strategies as st

from config.forms import decode_form
from tests.support.memory import allocating_under

FORM = "application/x-www-form-urlencoded"


@given(st.text("ab=&+%C39é;", max_size=20))
def test_a_form_is_decoded_as_django_decodes_it(body):
    assert decode_form(body.encode()) == QueryDict(body.encode())


@pytest.mark.parametrize("shift", range(6))
def test_a_long_field_is_never_cut_inside_a_character(shift):
    body = f"a={'x' * shift}{'%C3%A9' * 10_000}"
    assert decode_form(body.encode())["a"] == "x" * shift + "é" * 10_000


def test_a_form_of_escapes_takes_little_memory(client, db):
    client.post("/accounts/login/", "login=a", content_type=FORM)
    body = "login=a&other=" + "%41" * 200_000
    with allocating_under(10):
        assert client.post("/accounts/login/", body, content_type=FORM).status_code == 200


def test_a_form_with_too_many_fields_is_refused(client, db):
    assert client.post("/accounts/login/", "a&" * 70_000, content_type=FORM).status_code == 400
