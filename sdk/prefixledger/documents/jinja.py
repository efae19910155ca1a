"""Jinja templates. The registry only parses them; the agent renders them, in the sandbox."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from hashlib import sha256
from typing import Any

import jinja2
from jinja2 import nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import missing

from prefixledger.documents.jinja_tags import JinjaTag, find_tags
from prefixledger.documents.slots import Slot, SlotFiller, SlotValues, TemplateEngine, check_total
from prefixledger.errors import BadInput

MAX_SYMBOLS = 200_000

_WORD = re.compile(r"""'[^']*'|"[^"]*"|[.|]\s*\w+|(\w+)""")  # Not strings, attributes, filters.
_LOADS_TEMPLATE = {"include", "import", "from", "extends"}
_BUILT_IN = {"loop", "caller", "self", "super", "varargs", "kwargs"}


class _UnsetVariable(jinja2.Undefined):
    """Tests as false, as in stock Jinja, but raises an error instead of printing as nothing."""

    def __str__(self) -> str:
        return self._fail_with_undefined_error() if self._undefined_obj is missing else ""


class JinjaEngine(TemplateEngine, frozen=True, dict=True):
    options: dict[str, Any]
    templates: dict[str, str]

    def check(self, texts: Mapping[str, str]) -> None:
        problem = f"takes the document over {MAX_SYMBOLS:,} Jinja names, values and symbols"
        symbols = ((field, self._lex(text)) for field, text in texts.items())
        check_total(symbols, MAX_SYMBOLS, problem)
        for field, text in texts.items():
            try:
                self._environment.parse(text)
            except jinja2.TemplateSyntaxError as error:
                problem = f"Jinja fails on line {error.lineno}: {error.message}"
                raise BadInput(problem, field) from None
            except (RecursionError, ValueError):
                raise BadInput("a Jinja expression is too deep or too long", field) from None

    def names(self, text: str) -> list[str]:
        # Not jinja2.meta: it compiles the template, which evaluates constants such as 9**9**9.
        tree = list(_walk_tree(self._environment.parse(text)))
        used = [node for node in tree if isinstance(node, nodes.Name)]
        bound = {node.name for node in used if node.ctx != "load"}
        bound |= {node.name for node in tree if isinstance(node, nodes.Macro)}
        bound |= {*_BUILT_IN, *self._environment.globals}
        return list(dict.fromkeys(node.name for node in used if node.name not in bound))

    def slots(self, text: str) -> tuple[Slot, ...]:
        return tuple(
            self._make_slot(word, tag.start, tag.end)
            for tag in self._find_code(text)
            for word in self._list_words(tag)
            if word in self.variables
        )

    def signature(self, text: str) -> str:
        return self._digest if any(self._find_code(text)) else ""

    def compile(self, text: str) -> SlotFiller:
        try:
            template = self._environment.from_string(text)
        except (jinja2.TemplateError, RecursionError, SyntaxError) as error:
            raise BadInput(f"Jinja cannot compile this text: {error}") from None

        def fill(values: SlotValues) -> str:
            try:
                return template.render(values)
            except jinja2.TemplateNotFound as error:
                raise BadInput(f"{error.name!r} is not among them", "jinja.templates") from None
            except Exception as error:  # A template can raise whatever Python's operators can.
                raise BadInput(f"Jinja cannot render this text: {error}") from error

        return fill

    def _lex(self, text: str) -> Iterator[object]:
        with suppress(jinja2.TemplateSyntaxError):  # Parsing reports it.
            yield from (token for token in self._environment.lex(text) if token[1] != "whitespace")

    def _scan_all(self, text: str) -> Iterator[object]:
        return (word for tag in self._find_code(text) for word in self._list_words(tag))

    def _find_code(self, text: str) -> Iterator[JinjaTag]:
        delimiters = self.options["variable_start_string"], self.options["variable_end_string"]
        tags = find_tags(text, *delimiters)
        return (tag for tag in tags if tag.kind in ("statement", "expression"))

    def _list_words(self, tag: JinjaTag) -> list[str]:
        words = _WORD.findall(tag.code)
        if tag.kind == "statement" and words and words[0] in _LOADS_TEMPLATE:
            words += self._included_names
        return [word for word in dict.fromkeys(words) if word]

    @cached_property
    def _included_names(self) -> list[str]:
        # Which template a tag loads may depend on a value, so each counts as loading them all.
        names = (name for text in self.templates.values() for name in self.names(text))
        return list(dict.fromkeys(names))

    @cached_property
    def _digest(self) -> str:
        return sha256(repr((self.options, self.templates)).encode()).hexdigest()

    @cached_property
    def _environment(self) -> jinja2.Environment:
        loader = jinja2.DictLoader(self.templates)
        return ImmutableSandboxedEnvironment(
            loader=loader, undefined=_UnsetVariable, **self.options
        )


def _walk_tree(root: nodes.Node) -> Iterator[nodes.Node]:
    """Yield each node in order. Jinja's `find_all` recurses, and fails on a long `a + b + ...`."""
    pending = [root]
    while pending:
        yield (node := pending.pop())
        pending += reversed(list(node.iter_child_nodes()))
