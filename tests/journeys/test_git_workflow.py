"""A team that keeps its documents in git."""

import json
import shlex
import subprocess
from pathlib import Path

import pytest

from prefixledger.loading.parsing import parse_yaml
from tests.docs.pages import ROOT
from tests.support.agents import saying


@pytest.fixture
def file(shop, tmp_path):
    path = tmp_path / f"{shop.name}.json"
    path.write_text(json.dumps(saying("One.")))
    return path


def live(shop):
    return shop.get(f"/prefixes/{shop.name}/releases", environment="production")["results"][0]


def test_a_change_goes_through_the_gate_and_each_step_can_be_repeated(shop, file, command_line):
    editor, owner = shop.member("editor"), shop.member("owner")
    version = command_line("push", file, token=editor).stdout.strip()
    propose = ["propose", f"{shop.name}@1", "--reason=First"]
    proposed = command_line(*propose, token=editor)
    change = proposed.stdout.strip()

    assert command_line("push", file, token=editor).stdout.strip() == version
    assert command_line(*propose, token=editor).stdout.strip() == change
    assert "Forecast" in proposed.stderr
    assert "approv" in command_line("release", change, token=editor, status=1).stderr
    command_line("approve", change, token=editor, status=1)
    assert "The gate is open" in command_line("approve", change, token=owner).stderr
    release = command_line("release", change, token=editor).stdout

    assert (live(shop)["id"], live(shop)["version"]) == (int(release), version)
    assert command_line(*propose, token=editor).stdout == ""
    assert command_line("release", file, token=editor).stdout == ""


def test_release_raises_a_canary_and_then_promotes_it(shop, command_line):
    shop.release("One.")
    shop.release("Two.", canary=10)
    release = ["release", f"{shop.name}@2"]

    assert "to 10% of keys" in command_line(*release).stderr
    command_line(*release, "--canary=50")
    assert command_line(*release, "--canary=50").stdout == ""
    assert "only be raised" in command_line(*release, "--canary=20", status=1).stderr
    assert live(shop)["canary"] == 50
    command_line(*release, "--canary=100")
    assert (live(shop)["version_number"], live(shop)["canary"]) == (2, None)


def test_rollback_says_what_it_would_do_and_then_does_it(shop, command_line):
    for text in ("One.", "Two.", "Three."):
        shop.release(text)
    rollback = ["rollback", shop.name, "--reason=Worse"]

    assert f"{shop.name}@2" in command_line(*rollback, "--dry-run").stdout
    assert live(shop)["version_number"] == 3
    made = json.loads(command_line(*rollback, "--to=1", "--json").stdout)
    assert made == live(shop) | {"takes_back": []}
    assert live(shop)["version_number"] == 1


def test_rollback_asks_before_it_takes_back_a_fragment(shop, command_line):
    shop.post("/fragments", name=shop.name)
    shop.post(f"/fragments/{shop.name}/versions", text="No advice.", message="First")
    shop.release("One.")
    shop.release({"system": [{"include": f"{shop.name}@1"}]})
    rollback = ["rollback", shop.name, "--reason=Worse"]

    assert f"takes back {shop.name}@1" in command_line(*rollback, status=1).stderr
    assert live(shop)["version_number"] == 2
    command_line(*rollback, "--yes")
    assert live(shop)["version_number"] == 1


def test_a_pulled_document_pushes_back_as_the_same_version(shop, command_line):
    version = shop.release(saying("  One.\r\n\tTwo. \n\n"))["version"]

    command_line("pull", f"{shop.name}@1", "--document", f"{shop.name}.yaml")

    assert command_line("push", f"{shop.name}.yaml").stdout.strip() == version


def test_push_creates_the_prefix_and_takes_the_message_from_git(shop, repository, command_line):
    file = repository.commit(f"{shop.name} New.md", "Be kind.", "Ask for kindness")

    version = shop.get(f"/versions/{command_line('push', file).stdout.strip()}")

    assert (version["prefix"], version["message"]) == (f"{shop.name}-new", "Ask for kindness")


def test_bad_input_is_named_and_saves_nothing(shop, file, command_line):
    Path("broken.yaml").write_text("system: 3")

    assert "broken.yaml: system" in command_line("push", file, "broken.yaml", status=2).stderr
    assert "name" in command_line("push", file, "--name=shop/returns", status=2).stderr
    command_line("push", file, file, status=2)
    command_line("propose", "missing.yaml", "--reason=Why", status=2)
    command_line("pull", f"{shop.name}@9", status=1)
    command_line("push", file, token=shop.token, status=1)
    assert shop.get(f"/prefixes/{shop.name}/versions")["results"] == []


def test_the_workflow_proposes_on_a_pull_request_and_releases_on_merge(
    stack, shop, repository, command_line
):
    repository.commit(f"prompts/{shop.name}.yaml", (ROOT / "examples/support.yaml").read_text())
    steps = parse_yaml((ROOT / "examples/prompts.yml").read_text())["jobs"]["prompts"]["steps"]
    scripts = {step.get("name"): step.get("run") for step in steps}
    env = stack.env | {"PREFIXLEDGER_TOKEN": shop.member("editor"), "REASON": "A pull request"}

    def run(*names):
        script = "\n".join(scripts[name] for name in names)
        return subprocess.run(["bash", "-ec", script], env=env, capture_output=True, text=True)

    change = run("Lint", "Propose").stdout.split()[-1]
    assert run("Release").returncode == 1
    command_line("approve", change, token=shop.member("owner"))

    assert run("Release").returncode == 0
    assert live(shop)["change"] == int(change)


def test_the_commit_hook_stops_a_clock(command_line):
    hooks = parse_yaml((ROOT / ".pre-commit-hooks.yaml").read_text())
    [entry] = {hook["entry"] for hook in hooks}
    document = saying("It is {{now}}. Be kind.") | {"variables": {"now": "request"}}
    Path("clock.json").write_text(json.dumps(document))

    command_line(*shlex.split(entry)[1:], "clock.json", status=1)
