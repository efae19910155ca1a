"""Finds the base URLs that an agent may load for itself, which the relay must not override."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

_IN_FILE = re.compile(r"""^[ \t]*(?:export +)?(\w+)[ \t]*[=:][ \t]*["']?[^\s"'#]""", re.MULTILINE)
_IN_COMMAND = re.compile(r"\b(\w+)=\S")
_SAMPLE_SUFFIXES = (".example", ".sample", ".template")


def find_own_settings(
    environment: Mapping[str, str], folder: Path, arguments: Sequence[str]
) -> dict[str, str]:
    """Return where each variable is set, apart from the environment."""
    places = dict.fromkeys(_IN_COMMAND.findall(" ".join(arguments)), "the command")
    for path in _list_dotenv_files(folder, arguments):
        # pydantic-settings ignores the case of a name.
        places |= {name.upper(): str(path) for name in _IN_FILE.findall(_read_text(path))}
    home = Path(environment.get("HOME", "/"))
    anthropic = Path(environment.get("ANTHROPIC_CONFIG_DIR") or home / ".config/anthropic")
    for path in _list_files(anthropic / "configs", "*.json"):
        if '"base_url"' in _read_text(path):
            places["ANTHROPIC_BASE_URL"] = str(path)
    return places


def _list_dotenv_files(folder: Path, arguments: Sequence[str]) -> Iterator[Path]:
    """Loaders start at the working folder or at the script's, and look in the parents too."""
    words = [word for argument in arguments for word in argument.split("=", 1)]
    starts = [folder, *(folder / word for word in words)]
    for option, value in pairwise(words):
        if option == "-m":
            starts.append(folder / value.replace(".", "/"))
        elif option.startswith("--env-file") or ".env" in value:
            yield folder / value
    for start in starts:
        nearest = start if os.path.isdir(start) else start.parent  # noqa: PTH112 - It never raises.
        yield from _list_files(nearest, ".env.*")
        yield from (each / ".env" for each in (nearest, *nearest.parents))


def _list_files(folder: Path, pattern: str) -> list[Path]:
    with suppress(OSError):
        return [path for path in folder.glob(pattern) if path.suffix not in _SAMPLE_SUFFIXES]
    return []


def _read_text(path: Path) -> str:
    with suppress(OSError):
        if path.is_file():
            return path.read_text("utf-8-sig", "replace")
    return ""
