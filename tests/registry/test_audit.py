import csv
import io
from datetime import UTC, datetime

from registry import clock
from registry.spreadsheet import format_csv


def actions(person, **query):
    return [row["action"] for row in person.api.get("/audit", query).json()["results"]]


def test_entries_are_filtered_by_prefix_actor_action_and_time(cast):
    with clock.freeze_time(datetime(2026, 3, 1, tzinfo=UTC)):
        cast.save("old", cast.add_prefix("billing"))
    cast.release("a")
    story = ["release.made", "change.approved", "change.proposed", "version.saved"]
    assert actions(cast.viewer, prefix="support") == story
    assert actions(cast.viewer, actor="owner") == ["change.approved"]
    assert actions(cast.viewer, action="change") == story[1:3]
    assert actions(cast.viewer, to="2026-03-02T00:00:00Z") == ["version.saved"]
    assert actions(cast.viewer, **{"from": "2026-03-02T00:00:00Z"}) == story


def test_only_admins_read_entries_that_belong_to_no_prefix(cast):
    assert actions(cast.owner) == []
    assert set(actions(cast.admin)) == {"token.issued"}


def test_the_export_holds_every_field_and_names_the_token(cast):
    cast.editor.api.post("/prefixes/support/versions", {"document": {}, "message": 'A "b",\nc'})
    export = cast.viewer.api.get("/audit.csv").getvalue().decode()
    [row] = csv.DictReader(io.StringIO(export))
    assert (row["actor"], row["token"], row["prefix"]) == (
        "editor",
        cast.editor.token.hint,
        "support",
    )
    assert r'"message":"A \"b\",\nc"' in row["data"]


def test_text_that_a_spreadsheet_would_run_stays_text():
    [line] = format_csv([["=1+1", " @a", "+a", "-a", "\tb", "-1.5", -2, None]])
    assert line == "'=1+1,' @a,'+a,'-a,'\tb,-1.5,-2,\r\n"
