"""Guesses the syntax, the variables and their rates for a prompt that is plain text.

The guess depends only on the text, so a revision gives the same version however the history grows.
"""

import re
import string
from collections.abc import Mapping
from contextlib import suppress
from pathlib import PurePath
from typing import Any

from prefixledger.documents.document import Document
from prefixledger.documents.slots import NAME, PATTERNS, Rate
from prefixledger.errors import BadInput

JINJA_SUFFIXES = {".j2", ".jinja", ".jinja2"}
DOLLAR_DELIMITERS = {"variable_start_string": "${", "variable_end_string": "}"}

# The first row that holds a word of the name decides. Anything else is set at deployment.
RATE_WORDS = (
    (Rate.DEPLOYMENT, "max min limit zone format"),
    (Rate.REQUEST, "now time datetime timestamp clock uuid nonce request trace question query"),
    (Rate.REQUEST, "input retrieved"),
    (Rate.CONVERSATION, "conversation session thread chat history context memory task ticket"),
    (Rate.CONVERSATION, "dir dirs directory cwd pwd path workspace git branch"),
    (Rate.USER, "user username customer email profile locale language timezone"),
    (Rate.TENANT, "tenant org organization organisation company shop account team project repo"),
    (Rate.DAY, "date today day weekday month year"),
)

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_JINJA_TAG = re.compile(r"\{%[-+]?\s*(if|for|set|include|extends|macro|block|raw)\b")
_JINJA_FILTER = re.compile(rf"\{{\{{\s*{NAME}\s*\|\s*\w")
# These patterns start with a literal, which is a hundred times as fast as a lookbehind.
_DOLLAR = re.compile(rf"\$(?<!\$\$)\{{({NAME})\}}")
_FORMAT = re.compile(rf"\{{(?<![${{]\{{)({NAME})\}}(?!\}})")


def guess_document(
    text: str, filename: str, syntax: str | None, rates: Mapping[str, str]
) -> Document:
    """Guess a document for the text. `syntax` and `rates` override the guess.

    A rate of `none` leaves that slot as plain text.
    """
    is_template = not JINJA_SUFFIXES.isdisjoint(PurePath(filename.lower()).suffixes)
    if not syntax and (is_template or _JINJA_TAG.search(text) or _JINJA_FILTER.search(text)):
        with suppress(BadInput):  # Other engines have such tags too.
            return guess_document(text, filename, "jinja", rates)
    syntax = syntax or _guess_plain_syntax(text)
    data: dict[str, Any] = {"syntax": syntax} if syntax != "mustache" else {}
    if syntax == "jinja" and not is_template and _DOLLAR.search(text) and "{{" not in text:
        data["jinja"] = DOLLAR_DELIMITERS
    data["system"] = [{"name": "prompt", "text": text}]
    names = Document.parse(data).engine.names(text)
    if syntax == "dollar" and (braced := set(_DOLLAR.findall(text))):
        # Beside `${slots}`, a bare `$HOME` is more likely to be an example of shell.
        names = [name for name in names if name in braced or name in rates]
    variables = {name: rates.get(name) or guess_rate(name).label for name in names}
    variables = {name: rate for name, rate in variables.items() if rate != "none"}
    return Document.parse(data | {"variables": variables} if variables else data)


def guess_rate(name: str) -> Rate:
    words = {word.lower() for word in _WORD.findall(name)}
    return next((rate for rate, row in RATE_WORDS if words & {*row.split()}), Rate.DEPLOYMENT)


def _guess_plain_syntax(text: str) -> str:
    slots = len(PATTERNS["mustache"].findall(text))
    evidence = {
        "mustache": slots,
        "dollar": len(_DOLLAR.findall(text)),
        "format": _count_format_evidence(text, escapes=text.count("{{") - slots),
    }
    return max(evidence, key=evidence.__getitem__)


def _count_format_evidence(text: str, escapes: int) -> int:
    fields = len(_FORMAT.findall(text))
    if not fields or ("{{" not in text and "}}" not in text):
        return fields
    # This syntax halves doubled braces, which is right only for a text that was written for it.
    with suppress(ValueError):
        names = [name for _, name, _, _ in string.Formatter().parse(text) if name is not None]
        if all(re.fullmatch(NAME, name) for name in names):
            return fields + escapes
    return 0
