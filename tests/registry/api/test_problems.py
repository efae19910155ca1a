import io

import pytest
from django.core.management import call_command

from tests.support.cast import Api


def refusal(response):
    assert response["Content-Type"] == "application/problem+json"
    assert response.json()["status"] == response.status_code
    return response.status_code, response.json().get("field")


def test_without_a_good_token_the_answer_is_401():
    response = Api().get("/prefixes")
    assert (refusal(response), response["WWW-Authenticate"]) == ((401, None), "Bearer")


def test_bad_addresses_and_methods_are_problems(cast):
    api = cast.admin.api
    paths = [
        "/nothing",
        "/prefixes/",
        "/prefixes/a%00",
        "/users/a%00",
        "/versions/%00",
        "/versions/1",
    ]
    paths += [f"/changes/{'9' * 30}", f"/prefixes/support/versions/{'9' * 30}"]
    paths += ["/prefixes?cursor=cD1hYmM="]
    assert {refusal(api.get(path)) for path in paths} == {(404, None)}
    assert refusal(api.delete("/prefixes/support")) == (405, None)


@pytest.mark.parametrize(
    ("body", "field"),
    [
        (b"", "name"),
        (b"[]", "body"),
        (b"\xff\xfe", "body"),
        (b'{"name": }', "line 1, column 10"),
        (b'{"name": "a", "ownr": "b"}', "ownr"),
        (b'{"name": "a", "\\ud800": "b"}', "\ud800"),
        (b'{"name": "a", "description": "\\u0000"}', "description"),
    ],
)
def test_a_bad_body_names_its_place(cast, body, field):
    response = cast.admin.api.post("/prefixes", body, content_type="application/json")
    assert refusal(response) == (400, field)


def test_json_is_read_whatever_the_content_type_and_after_a_bom(cast):
    form = "application/x-www-form-urlencoded"
    response = cast.admin.api.post("/prefixes", b'\xef\xbb\xbf{"name": "a"}', content_type=form)
    assert response.status_code == 201


def test_an_oversized_body_is_refused(cast, settings):
    settings.DATA_UPLOAD_MAX_MEMORY_SIZE = 100
    response = cast.admin.api.post("/prefixes", {"name": "a", "description": "x" * 200})
    assert refusal(response) == (413, None)


def test_openapi_is_valid_without_warnings_and_is_served():
    call_command("spectacular", validate=True, fail_on_warn=True, stdout=io.StringIO())
    assert "/api/v1/versions/{id}" in Api().get("/openapi.json").json()["paths"]


def test_millions_of_tiny_values_are_refused_before_they_are_parsed(cast, monkeypatch):
    monkeypatch.setattr("prefixledger.loading.parsing._refuse_repeats", None)
    body = b'{"document": [' + b"{}," * 5_000_000 + b"0]}"
    response = cast.admin.api.generic("POST", "/api/v1/prefixes/support/versions", body)
    assert refusal(response) == (400, "body")
    assert "500,000 values" in response.json()["detail"]
