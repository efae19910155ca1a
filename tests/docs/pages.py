"""Turns a Markdown page into one shell script that runs its examples in order.

Words after a code block's language, which readers never see, say how to treat it:

    file=NAME        write the block to that file, and do not run it
    exit=N           its last command ends with that status
    continued        this Python goes on from the Python block before it
    everywhere       other pages use what this defines, so it runs ahead of each
    tested-by=PATH   do not run it, since it installs, serves or needs other packages;
                     test_tested_by.py compares it with that file, which covers the same ground
"""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
SHELL = {"sh", "bash", "shell"}
NOT_PROGRAMS = {"text", "json", "jsonl", "yaml", "toml", "csv", "diff", "http", "ini", "mermaid"}
NOT_PROGRAMS |= {"nginx", "dockerfile"}


class Example(NamedTuple):
    line: int
    language: str
    options: dict
    code: str


def examples(page):
    for token in MarkdownIt().parse(page.read_text()):
        if token.type == "fence":
            language, *words = token.info.split() or [""]
            options = dict(word.partition("=")[::2] for word in words)
            yield Example(token.map[0] + 1, language, options, token.content)


def script(page):
    steps = []
    for example in _joined(examples(page)):
        if step := _step(example):
            steps += [f"echo '--- {page.name}:{example.line}'", step]
    shared = [each.code for each in examples(ROOT / "docs/api.md") if "everywhere" in each.options]
    return "\n".join(["set -eo pipefail", *shared, *steps]) if steps else ""


def _joined(found):
    kept = []
    for example in found:
        if "continued" in example.options:
            at = max(at for at, earlier in enumerate(kept) if earlier.language == "python")
            kept[at] = kept[at]._replace(code=kept[at].code + example.code)
        else:
            kept.append(example)
    return kept


def _step(example):
    _, language, options, code = example
    if name := options.get("file"):
        folder = shlex.quote(str(Path(name).parent))
        return f"mkdir -p {folder}; printf %s {shlex.quote(code)} > {shlex.quote(name)}"
    if "tested-by" in options or language in NOT_PROGRAMS:
        return ""
    if language == "python":
        code = f"python -c {shlex.quote(code)}"
    else:
        assert language in SHELL, f"Line {example.line}: no way to run a {language!r} block."
    if status := options.get("exit"):
        *first, last = re.split(r"(?<!\\)\n", code.strip()) if language in SHELL else [code]
        return "\n".join([*first, f"status=0; {{ {last}\n}} || status=$?; test $status = {status}"])
    return code
