"""A git repository in the test's own folder."""

import os
import subprocess

import pytest

from tests.support.programs import required


class Repository:
    def __init__(self, folder):
        self.folder = folder
        self.git("init", "--initial-branch=main")

    def git(self, *arguments, check=True):
        command = ["git", "-c", "user.name=editor", "-c", "user.email=editor@example.com"]
        env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        return subprocess.run(
            [*command, *arguments], cwd=self.folder, env=env, check=check, capture_output=True
        )

    def commit(self, name, content, message="Edit", *options):
        file = self.folder / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        self.git("add", "--", name)
        self.git("commit", "--allow-empty-message", f"--message={message}", *options)
        return file


@pytest.fixture
def repository(tmp_path):
    required("git", "install it with the system's package manager.")
    return Repository(tmp_path)
