from functools import partial

import pytest

from registry.models import Version
from tests.support.cast import at_once, sections

SAVE = "/prefixes/support/versions"


def save(person, document, **fields):
    return person.api.post(SAVE, {"document": document, "message": "An edit", **fields})


def test_a_save_records_author_message_and_parent(cast):
    first = save(cast.editor, sections(persona="a")).json()
    second = save(cast.owner, sections(persona="b")).json()
    third = save(cast.editor, sections(persona="c"), base=first["id"]).json()
    facts = [(v["number"], v["author"], v["parent"], v["base"]) for v in (first, second, third)]
    assert facts == [
        (1, "editor", None, None),
        (2, "owner", first["id"], None),
        (3, "editor", first["id"], first["id"]),
    ]
    assert first["message"] == "An edit"


def test_the_same_content_is_the_same_version_but_only_in_one_prefix(cast):
    first, again = (save(person, sections(persona="a")) for person in (cast.editor, cast.owner))
    assert (first.status_code, again.status_code, again.json()) == (201, 200, first.json())
    assert cast.save("a", cast.add_prefix("billing")).digest != first.json()["id"]


def test_key_order_alone_makes_another_version(cast):
    orders = (["weight", "id", "10", "2"], ["2", "10", "id", "weight"])
    for order in orders:
        schema = {"properties": {key: {} for key in order}}
        saved = save(cast.editor, {"tools": [{"name": "brew", "input_schema": schema}]})
        fetched = cast.viewer.api.get(f"/versions/{saved.json()['id']}").json()["document"]
        assert saved.status_code == 201
        assert list(fetched["tools"][0]["input_schema"]["properties"]) == order


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("count", [8, 32])
def test_simultaneous_saves_get_distinct_numbers(cast, count):
    assert cast.editor.secret
    documents = [sections(persona=f"Body {n}") for n in range(count)]
    answers = at_once(*(partial(save, cast.editor, document) for document in documents))
    assert [answer.status_code for answer in answers] == [201] * count
    assert sorted(answer.json()["number"] for answer in answers) == list(range(1, count + 1))
    assert [answer.json()["document"] for answer in answers] == documents


@pytest.mark.django_db(transaction=True)
def test_simultaneous_saves_of_one_body_make_one_version(cast):
    assert cast.editor.secret
    answers = at_once(*[partial(save, cast.editor, sections(persona="a"))] * 8)
    assert sorted(answer.status_code for answer in answers) == [200] * 7 + [201]


MALFORMED = {
    '"text"': "document",
    "[]": "document",
    "null": "document",
    '{"sistem": []}': "document.sistem",
    '{"system": "Be brief."}': "document.system",
    '{"system": [{"name": "a", "text": 5}]}': "document.system[0].text",
    '{"system": [{"text": "\\ud800"}]}': "document.system[0].text",
    '{"system": [{"include": "nothing@1"}]}': "document.system[0].include",
    '{"tools": [{}]}': "document.tools[0].name",
    '{"variables": {"now": "hourly"}}': "document.variables.now",
    '{"params": {"temperature": NaN}}': "document.params.temperature",
    '{"params": {"top_p": 1e999}}': "document.params.top_p",
    '{"tail": "a", "tail": "b"}': "body",
    '{"params": {"seed": ' + "9" * 5000 + "}}": "body",
    "[" * 100_000: "body",
}


def test_a_malformed_document_is_refused_by_field(cast):
    for document, field in MALFORMED.items():
        body = f'{{"message": "m", "document": {document}}}'
        answer = cast.editor.api.post(SAVE, body, content_type="application/json")
        assert (answer.status_code, answer.json()["field"]) == (400, field), document[:50]
    assert not Version.objects.exists()


def test_a_bad_message_or_base_is_refused_by_field(cast):
    foreign = cast.save("a", cast.add_prefix("billing")).digest
    faults = [("message", bad) for bad in ("", " ", "a\0", 5, "x" * 10_001)] + [("base", foreign)]
    for field, value in faults:
        answer = save(cast.editor, {}, **{field: value})
        assert (answer.status_code, answer.json()["field"]) == (400, field)


def test_imported_history_keeps_its_author_beside_the_real_account(cast):
    body = save(cast.editor, {}, author="committer", authored_at="2024-03-01T09:00:00+01:00").json()
    assert (body["author"], body["original_author"]) == ("editor", "committer")
    assert body["original_date"] == "2024-03-01T08:00:00Z" != body["created_at"]
    assert Version.objects.get().byline == "committer (imported by editor)"


def test_versions_are_paged_newest_first_and_a_new_one_shifts_nothing(cast):
    for text in "abc":
        cast.save(text)
    first = cast.viewer.api.get(SAVE, {"limit": 2}).json()
    cast.save("d")
    second = cast.viewer.api.get(first["next"]).json()
    assert [row["number"] for row in first["results"] + second["results"]] == [3, 2, 1]
    assert second["next"] is None


def test_the_diff_points_at_the_first_divergence_and_needs_both_sides_readable(cast):
    old, new = cast.save("Now: 10:15:01."), cast.save("Now: 10:15:07.")
    query = {"from": old.digest, "to": new.digest, "model": "claude-sonnet-4-6"}
    diff = cast.viewer.api.get("/diff", query).json()
    assert (diff["identical"], diff["first_divergence"]["column"]) == (False, 13)
    assert [row["model"] for row in diff["models"]] == ["claude-sonnet-4-6"]

    billing = cast.add_prefix("billing")
    billing.grants.filter(role="viewer").delete()
    query["to"] = cast.save("hidden", billing).digest
    assert cast.viewer.api.get("/diff", query).status_code == 404
