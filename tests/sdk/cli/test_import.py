import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from prefixledger.documents.document import Document
from prefixledger.lint import lint_prompt
from prefixledger.loading import git, load_file, load_text
from prefixledger.loading.guessing import guess_document, guess_rate
from prefixledger.loading.writing import format_yaml

BODY = "".join(f"Rule {number} is to be kind.\n" for number in range(20))


def versions(shop):
    """Oldest first."""
    page = shop.get(f"/prefixes/{shop.name}/versions")
    found = page["results"]
    while page["next"]:
        page = shop.get(page["next"])
        found += page["results"]
    return found[::-1]


def document_of(shop, version):
    return Document.parse(shop.get(f"/versions/{version['id']}")["document"])


def test_a_history_comes_with_its_authors_through_a_rename_and_only_once(
    shop, repository, command_line
):
    by_owner = ["--author=owner <owner@example.com>", "--date=2026-03-01T10:00:00Z"]
    repository.commit("old name.md", BODY, "Start\n\nWith a body.", *by_owner)
    (repository.folder / "prompts").mkdir()
    repository.git("mv", "old name.md", "prompts/caf\u00e9 [1].md")
    repository.commit("prompts/caf\u00e9 [1].md", BODY, "Move")
    file = repository.commit("prompts/caf\u00e9 [1].md", "It is ${now}.\r\n" + BODY, "")

    first = command_line("import", file, "--name", shop.name, "-o", "document.yaml")
    again = command_line("import", file, "--name", shop.name)

    old, new = versions(shop)
    assert (old["original_author"], old["message"]) == ("owner", "Start\n\nWith a body.")
    assert old["original_date"] == "2026-03-01T10:00:00Z"
    assert document_of(shop, new) == load_file("document.yaml")
    assert document_of(shop, new).system[0].text == "It is ${now}.\r\n" + BODY
    assert "Slot syntax: dollar\n  now: request" in first.output
    assert "3 revisions, 0 of them new" in again.output
    assert shop.get(f"/prefixes/{shop.name}/releases")["results"] == []
    assert "volatile-variable" in command_line("lint", "document.yaml", status=1).output


def test_both_sides_of_a_merge_and_their_result_are_imported(shop, repository, command_line):
    file = repository.commit("prompt.txt", BODY, "Start")
    repository.git("switch", "-c", "side")
    repository.commit("prompt.txt", "First.\n" + BODY, "Top")
    repository.git("switch", "main")
    repository.commit("prompt.txt", BODY + "Last.\n", "Bottom")
    repository.git("merge", "side", "--message=Merge")

    command_line("import", file, "--name", shop.name)

    found = versions(shop)
    assert sorted(version["message"] for version in found) == ["Bottom", "Merge", "Start", "Top"]
    assert document_of(shop, found[-1]).system[0].text == file.read_text()


def test_neither_git_settings_nor_a_merge_without_a_message_lose_a_revision(repository):
    repository.git("config", "diff.relative", "true")
    repository.git("config", "log.showRoot", "false")
    file = repository.commit("prompts/a.txt", BODY)
    repository.git("switch", "-c", "side")
    repository.commit("prompts/a.txt", "First.\n" + BODY)
    repository.git("switch", "main")
    repository.commit("prompts/a.txt", BODY + "Last.\n")
    repository.git("merge", "side", "--no-commit")
    repository.commit("prompts/a.txt", "Merged.\n" + BODY, "")

    texts = [git.read_revision(file, revision).decode() for revision in git.list_revisions(file)]

    assert (len(texts), texts[0], texts[-1]) == (4, BODY, file.read_text())


def test_what_is_left_out_is_said(repository, command_line):
    repository.commit("prompt.yaml", "tail: one")
    repository.commit("prompt.yaml", "tail: [")
    repository.git("rm", "prompt.yaml")
    repository.git("commit", "--message=Delete")
    repository.commit("prompt.yaml", "tail: two").write_text("tail: three")

    result = command_line("import", "prompt.yaml", "--dry-run")

    assert "Found 2 revisions" in result.stdout
    assert "is not valid YAML" in result.stderr
    assert "uncommitted changes" in result.stderr


def test_a_file_outside_git_is_one_version_and_the_proposal_can_be_overruled(
    tmp_path, command_line
):
    (tmp_path / "prompt.txt").write_text("Hello {name}, see /users/{id}.")
    options = ["--variable=name=user", "--variable=id=none", "--model=gpt-5.6", "--dry-run"]

    command_line("import", "prompt.txt", *options, "-o", "new/document.json")

    data = json.loads((tmp_path / "new/document.json").read_text())
    assert (data["variables"], data["model"]) == ({"name": "user"}, "gpt-5.6")
    command_line("import", "prompt.txt", "--variable=name=hourly", status=2)
    assert "nmae" in command_line("import", "prompt.txt", "--variable=nmae=user", status=2).stderr
    command_line("import", "prompt.txt", "-o", "prompt.txt", status=2)


@pytest.mark.parametrize(
    ("text", "filename", "syntax", "names"),
    [
        ('Reply with {"a": {"b": 1}}. It costs $5 or $HOME.', "a.md", "mustache", []),
        ("Hi {{ name }}, see /users/{id}.", "a.md", "mustache", ["name"]),
        ('Use {tools} as {{"a": 1}}, at step {{n}}.', "a.md", "format", ["tools"]),
        ("In ${WORK_DIR}, echo $PATH.", "a.md", "dollar", ["WORK_DIR"]),
        ("{% if on %}${NOW}{% endif %}", "a.md", "jinja", ["on", "NOW"]),
        ("{% for x in xs %}{{ x }} ${TOKEN}{% endfor %}", "a.md", "jinja", ["xs"]),
        ("{{ shop }}", "a.md.J2", "jinja", ["shop"]),
        ("{% if broken {{shop}}", "a.md", "mustache", ["shop"]),
    ],
)
def test_the_syntax_and_variables_are_proposed(text, filename, syntax, names):
    document = guess_document(text, filename, None, {})

    assert (document.syntax, list(document.variables)) == (syntax, names)
    assert document.system[0].text == text


def test_rates_are_proposed_from_whole_words():
    rates = {
        "currentDateTime": "request",
        "AGENT_NOW": "request",
        "current_date": "day",
        "work_dir_ls": "conversation",
        "user_name": "user",
        "shop": "tenant",
        "knowledge": "deployment",
        "max_time": "deployment",
    }
    assert {name: guess_rate(name).label for name in rates} == rates


@given(st.text() | st.text(" \t\r\n#:-|a0\x85"), st.floats(allow_nan=False, allow_infinity=False))
def test_a_written_document_loads_as_the_same_version(text, number):
    document = Document.parse(
        {"params": {"extra": {text: number, "10": [], "no": None}}, "tail": text}
    )

    assert load_text(format_yaml(document), "document.yaml") == document


CLOCKS = {
    "kimi-cli-system": ("KIMI_NOW", "ENSOUL_NOW"),
    "openhands-suffix": ("current_datetime",),
    "openhands-system": (),
    "browser-use-system": (),
    "github-mcp-tools": (),
}


@pytest.mark.parametrize("name", CLOCKS)
def test_a_real_history_imports_whole_and_lint_finds_its_clocks(
    shared_data, shop, repository, command_line, name
):
    folder = shared_data / "prompts" / name
    sources = sorted(folder.glob("0*"))
    history = map(json.loads, (folder / "history.jsonl").read_text().splitlines())
    subjects = {}
    for source, entry in zip(sources, history, strict=True):
        content, date = source.read_bytes(), f"--date={entry['date']}"
        file = repository.commit(f"prompt{source.suffix}", content, entry["subject"], date)
        subjects.setdefault(content, entry["subject"].strip())

    command_line("import", file, "--name", shop.name)

    for version, (content, subject) in zip(versions(shop), subjects.items(), strict=True):
        document, text = document_of(shop, version), content.decode()
        assert version["message"] == subject
        if document.tools:
            assert json.dumps(document.data["tools"]) == json.dumps(json.loads(text))
        else:
            assert document.system[0].text == text
            errors = [finding for finding in lint_prompt(document) if finding.severity == "error"]
            assert bool(errors) == any(clock in text for clock in CLOCKS[name])
