from registry.prompts.blame import blame_lines
from tests.support.cast import sections


def numbers(cast):
    return [(line.text, line.version.number) for line in blame_lines(cast.environment())]


def test_each_line_names_the_version_author_and_reason_that_brought_it(cast):
    cast.release("one\ntwo", reason="Launch")
    cast.save("one\ndraft\ntwo", by=cast.owner, message="Add a line")
    cast.release("one\ndraft\nthree", reason="Reword")
    rows = cast.viewer.api.get("/prefixes/support/environments/production/blame").json()["results"]
    assert [(r["line"], r["text"], r["number"], r["author"], r["reason"]) for r in rows] == [
        (1, "one", 1, "editor", "Launch"),
        (2, "draft", 2, "owner", "Add a line"),
        (3, "three", 3, "editor", "Reword"),
    ]


def test_an_abandoned_draft_does_not_take_over_a_line(cast):
    cast.release("one\ntwo")
    cast.save("one")
    cast.release("one\ntwo\nthree")
    assert numbers(cast) == [("one", 1), ("two", 1), ("three", 3)]


def test_a_line_that_was_removed_and_put_back_belongs_to_its_return(cast):
    for text in ("one\ntwo", "one", "one\ntwo\nthree"):
        cast.release(text)
    assert numbers(cast) == [("one", 1), ("two", 3), ("three", 3)]


def test_lines_survive_renames_moves_and_rollbacks(cast):
    assert numbers(cast) == []
    cast.release(sections(persona="one", legal="two"))
    cast.release(sections(terms="two\nthree", persona="one"))
    cast.release("other")
    cast.roll_back()
    assert numbers(cast) == [("two", 1), ("three", 2), ("one", 1)]


def test_tools_are_blamed_by_line_too(cast):
    for description in ("Old.", "New."):
        cast.release({"tools": [{"name": "brew", "description": description}]})
    assert [text for text, number in numbers(cast) if number == 2] == ['  "description": "New."']
