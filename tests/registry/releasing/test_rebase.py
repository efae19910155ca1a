import pytest
from hypothesis import given
from hypothesis import strategies as st

from prefixledger.documents.document import Document
from registry.errors import Conflict, GateClosed
from registry.prompts.sections import MergeConflict, list_touched, merge_documents
from registry.releasing import changes, gate, releases, reviews
from tests.support.cast import sections


def document(**texts):
    return Document.parse(sections(**texts))


def test_a_moved_base_must_be_rebased_even_by_an_admin_and_keeps_the_release_before_it(cast):
    cast.release(sections(persona="a", legal="x"))
    change = cast.propose(sections(persona="b", legal="x"))
    reviews.approve_change(actor=cast.owner.actor, change=change)
    cast.release(sections(persona="a", legal="y"))
    with pytest.raises(GateClosed, match="Rebase it"):
        releases.release_change(actor=cast.admin.actor, change=change, override="Hurry")

    rebased = changes.rebase_change(actor=cast.editor.actor, change=change)
    assert rebased.version.document == document(persona="b", legal="y")
    assert rebased.touched == ["persona"]
    assert not gate.load_state(rebased).is_open
    with pytest.raises(Conflict, match="rebased since you read it"):
        reviews.approve_change(actor=cast.owner.actor, change=change)
    reviews.approve_change(actor=cast.owner.actor, change=rebased)
    assert (
        releases.release_change(actor=cast.editor.actor, change=rebased).version == rebased.version
    )


def test_a_version_edited_from_an_old_base_is_stale_when_proposed(cast):
    old = cast.release("a").version
    live = cast.release("b").version
    version = cast.save("c", base=old)
    assert gate.load_state(cast.propose(version)).needs_rebase
    assert not gate.load_state(cast.propose(version, base=live)).needs_rebase


def test_edits_of_one_section_conflict_and_change_nothing(cast):
    cast.release("a")
    change = cast.propose("b")
    cast.release("c")
    answer = cast.editor.api.post(f"/changes/{change.pk}/rebase")
    assert (answer.status_code, answer.json()["conflicts"]) == (409, ["persona"])
    assert gate.load_state(change).change.revision == 1


def test_an_older_approval_does_not_bring_back_a_withdrawn_version(cast):
    cast.release("a")
    spare = cast.propose("b", reason="A second proposal")
    reviews.approve_change(actor=cast.owner.actor, change=spare)
    cast.release("b")
    cast.roll_back()
    with pytest.raises(GateClosed, match="withdrawn"):
        releases.release_change(actor=cast.editor.actor, change=spare)
    assert gate.load_state(changes.rebase_change(actor=cast.editor.actor, change=spare)).awaited


def test_additions_removals_moves_and_variables_merge():
    base = Document.parse({**sections(a="1", b="2", c="3"), "variables": {"x": "day"}})
    ours = {**sections(a="1", new="4", c="3"), "variables": {"x": "day", "y": "user"}, "tail": "t"}
    live = {**sections(c="33", a="1", b="2"), "variables": {"x": "day", "z": "user"}}
    merged = merge_documents(base, Document.parse(ours), Document.parse(live))
    assert merged.data["system"] == sections(c="33", a="1", new="4")["system"]
    assert (set(merged.variables), merged.tail) == ({"x", "y", "z"}, "t")


def test_changing_how_a_section_is_read_touches_it():
    texts = sections(persona="Hello {{who}}", legal="No advice.")
    plain = Document.parse(texts)
    assert list_touched(plain, Document.parse({**texts, "variables": {"who": "user"}})) == [
        "persona",
        "variables",
    ]
    assert list_touched(plain, Document.parse({**texts, "syntax": "format"})) == [
        "legal",
        "persona",
        "syntax",
    ]


@pytest.mark.parametrize(
    ("params", "names"),
    [
        ({"functions": [{"name": "refund"}]}, ["params", "tools"]),
        ({"mcp_servers": [{"name": "payments"}]}, ["params", "tools"]),
        ({"temperature": 0}, ["params"]),
    ],
)
def test_tools_given_among_the_settings_touch_the_tools(params, names):
    assert list_touched(document(), Document.parse({**sections(), "params": params})) == names


texts = st.dictionaries(st.sampled_from("abcde"), st.sampled_from("12"))


@given(texts, texts, texts)
def test_a_merge_keeps_both_sides_edits_or_refuses(base, ours, live):
    try:
        merged = merge_documents(document(**base), document(**ours), document(**live))
    except MergeConflict:
        assert document(**base) not in (document(**ours), document(**live))
        return
    result = {section.name: section.text for section in merged.system}
    for name in "abcde":
        for side in (ours, live):
            if side.get(name) != base.get(name):
                assert result.get(name) == side.get(name)
        if base.get(name) == ours.get(name) == live.get(name):
            assert result.get(name) == base.get(name)


@given(texts, texts)
def test_merging_with_no_edit_gives_the_other_side(base, edited):
    base, edited = document(**base), document(**edited)
    assert merge_documents(base, edited, base) == merge_documents(base, base, edited) == edited
    assert bool(list_touched(base, edited)) == (base != edited)
