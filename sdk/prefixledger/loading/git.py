"""Reads the git history of one file, following renames."""

import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from prefixledger.errors import BadInput


class GitRevision(NamedTuple):
    commit: str
    author: str
    date: str
    message: str
    path: str  # From the top of the repository, at that commit.


def list_revisions(file: Path, limit: int = -1) -> list[GitRevision]:
    """List a file's revisions, oldest first. If there are none, `BadInput` gives git's reason."""
    file = file.resolve()
    _run_git(file, "cat-file", "-e", f"HEAD:./{file.name}")
    options = ["--follow", "--topo-order", "--name-only", "-z", "--no-show-signature"]
    # A merge is listed only where it gives a text that none of its parents had.
    options += ["--diff-merges=combined", "--encoding=UTF-8", f"--max-count={limit}"]
    options += ["--root", "--no-relative"]  # Whatever `log.showRoot` and `diff.relative` say.
    # The space keeps an empty message from running into the three NULs that start a commit.
    options += ["--format=%x00%x00%x00%H%x00%aN%x00%aI%x00 %B"]
    log = _run_git(file, "log", *options, "--", file.name)
    return list(_parse_log(log.decode(errors="replace")))[::-1]


def read_revision(file: Path, revision: GitRevision) -> bytes | None:
    """Return the bytes that were committed, or None if that commit deleted the file."""
    try:
        return _run_git(file.resolve(), "cat-file", "blob", f"{revision.commit}:{revision.path}")
    except BadInput:
        return None


def is_shallow(file: Path) -> bool:
    return _run_git(file.resolve(), "rev-parse", "--is-shallow-repository").strip() == b"true"


def is_modified(file: Path) -> bool:
    file = file.resolve()
    return bool(_run_git(file, "status", "--porcelain", "--", file.name))


def _parse_log(log: str) -> Iterator[GitRevision]:
    for entry in log.split("\0\0\0")[1:]:
        commit, author, date, message, *rest = entry.lstrip("\0").split("\0")
        if paths := [path.lstrip("\n") for path in rest if path.strip("\n")]:
            yield GitRevision(commit, author, date, message.strip(), paths[0])


def _run_git(file: Path, *arguments: str) -> bytes:
    command = ["git", "--literal-pathspecs", "-C", str(file.parent), *arguments]
    try:
        done = subprocess.run(command, capture_output=True, check=False)
    except FileNotFoundError:
        raise BadInput("git is not installed") from None
    if done.returncode:
        raise BadInput(done.stderr.decode(errors="replace").strip())
    return done.stdout
