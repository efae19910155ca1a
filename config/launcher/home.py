"""The folder that holds an installation's private database and generated secrets."""

import fcntl
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import click


@dataclass(frozen=True)
class Home:
    path: Path

    @classmethod
    def from_env(cls) -> "Home":
        path = os.environ.get("PREFIXLEDGER_HOME") or "~/.local/share/prefixledger"
        return cls(Path(path).expanduser().absolute())

    def file(self, name: str) -> Path:
        """Return a file that only its owner can read, and create it if it is missing."""
        path = self.path / name
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            os.close(os.open(path, os.O_CREAT | os.O_RDWR, mode=0o600))
        except OSError as error:
            raise click.ClickException(
                f"Cannot write in {self.path}: {error.strerror}. Set PREFIXLEDGER_HOME to a "
                "folder of your own."
            ) from error
        return path

    @contextmanager
    def lock(self, name: str, mode: int = fcntl.LOCK_EX) -> Iterator[int]:
        """The system drops the lock when its holder dies, so a kill leaves nothing stale."""
        with self.file(name).open() as file:
            fcntl.flock(file, mode)
            yield file.fileno()

    def secret(self, name: str) -> str:
        """Return a random secret, which is generated on first use."""
        with self.lock(name):
            path = self.file(name)
            if not path.read_text():
                with path.open("w") as file:
                    print(secrets.token_urlsafe(48), file=file, flush=True)
                    os.fsync(file)
            return path.read_text().strip()
