"""What users install, run from outside the checkout."""

import json
import secrets
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from contextlib import ExitStack
from pathlib import Path

import httpx2
import psutil
import pytest

from config.launcher.cluster import Cluster
from config.launcher.home import Home
from tests.support import rest
from tests.support.programs import eventually, required
from tests.support.stack import Stack, family, kill

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
OFFLINE = ("--quiet", "--no-deps", "--no-build-isolation", "--no-index")
SECRETS = {"POSTGRES_PASSWORD": "p@ss/word", "PREFIXLEDGER_SECRET_KEY": secrets.token_hex(32)}


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def install(folder, requirement):
    """Into a new environment, which borrows this one's libraries but cannot see the checkout."""
    venv.create(folder, symlinks=True)
    [packages] = folder.glob("lib/*/site-packages")
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    pip = (folder / "bin/python", "-m", "pip", "install", "--ignore-installed", "--no-compile")
    run(*pip, *OFFLINE, requirement, cwd=folder)
    return packages


def files(package):
    found = (path.relative_to(package) for path in package.rglob("*.*"))
    return {path for path in found if "__pycache__" not in path.parts}


def compose_file(folder, environment):
    program = required("docker-compose", "install it from conda-forge or Homebrew.")
    shutil.copy(ROOT / "docker-compose.yml", folder)
    command = [program, "config", "--format=json"]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def test_a_git_install_runs_the_loop(tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("This is not a git clone.")
    install(tmp_path / "env", f"git+{ROOT.as_uri()}")
    with Stack(tmp_path / "home", programs=tmp_path / "env/bin") as stack:
        rest.run_the_loop(stack.api())
        assert httpx2.get(stack.url, follow_redirects=True).status_code == 200


def test_the_compose_files_commands_run_the_loop_from_a_wheel(tmp_path, migrated_home):
    services = json.loads(compose_file(tmp_path, SECRETS).stdout)["services"]
    run(sys.executable, "-m", "pip", "wheel", *OFFLINE, ROOT, cwd=tmp_path)
    packages = install(tmp_path / "env", *tmp_path.glob("*.whl"))
    assert files(packages / "prefixledger") == files(ROOT / "sdk/prefixledger")
    stack = Stack(tmp_path / "unused", programs=tmp_path / "env/bin")
    with ExitStack() as running:
        url = running.enter_context(Cluster(Home(migrated_home("compose"))).running())
        stack.env |= services["web"]["environment"] | {"DATABASE_URL": url}
        assert "Sign in as admin" in stack.run(*services["prepare"]["command"]).stdout
        services["web"]["command"] += ["--host=127.0.0.1", f"--port={stack.port}"]
        checks = [start(running, stack, name, services[name]) for name in ("web", "worker", "beat")]
        for is_healthy in checks:
            eventually(is_healthy)
        rest.run_the_loop(stack.api())
    assert not stack.home.exists()


def start(running, stack, name, service):
    """Run a service as a process, and give its health check."""
    folder = stack.home.parent
    env = stack.env | {"PREFIXLEDGER_HEARTBEAT_FILE": str(folder / name)}
    process = psutil.Popen([stack.server, *service["command"]], env=env, cwd=folder)
    running.callback(process.wait)
    running.callback(lambda: kill(family(process)))

    kind, *check = (
        word.replace("8000", str(stack.port)).replace("$$", "$")
        for word in service["healthcheck"]["test"]
    )
    options = {"env": env, "shell": kind == "CMD-SHELL", "capture_output": True}
    return lambda: subprocess.run(check, **options).returncode == 0


@pytest.mark.parametrize("missing", SECRETS)
def test_compose_has_no_default_secret(tmp_path, missing):
    refused = compose_file(tmp_path, SECRETS | {missing: ""})
    assert refused.returncode != 0
    assert f"Set {missing} in .env" in refused.stderr


def test_the_client_installs_alone(tmp_path):
    packages = install(tmp_path, ROOT / "sdk")
    assert {path.name for path in packages.iterdir() if "." not in path.name} == {"prefixledger"}
    findings = run(tmp_path / "bin/prefixledger", "lint", ROOT / "examples/support.yaml", "--json")
    assert "findings" in json.loads(findings)


def test_the_server_lists_all_that_its_copy_of_the_client_needs():
    server, client = (
        tomllib.loads((folder / "pyproject.toml").read_text())["project"]
        for folder in (ROOT, ROOT / "sdk")
    )
    assert set(client["dependencies"]) < set(server["dependencies"])
    assert client["version"] == server["version"]
