"""Jinja templates. The registry only parses them; the agent renders them, in the sandbox."""

import re
from functools import cached_property
from typing import Any

import jinja2
from jinja2 import nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import missing

from prefixledger.documents.slots import Slot, SlotFiller, SlotValues, TemplateEngine
from prefixledger.errors import BadInput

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

    def check(self, text: str, field: str) -> None:
        try:
            self._environment.parse(text)
        except jinja2.TemplateSyntaxError as error:
            raise BadInput(f"Jinja fails on line {error.lineno}: {error.message}", field) from None
        except (RecursionError, ValueError):
            raise BadInput("a Jinja expression is too deep or too long", field) from None

    def names(self, text: str) -> list[str]:
        # Not jinja2.meta: it compiles the template, which evaluates constants such as 9**9**9.
        tree = self._environment.parse(text)
        used = list(tree.find_all(nodes.Name))
        bound = {node.name for node in used if node.ctx != "load"}
        bound |= {macro.name for macro in tree.find_all(nodes.Macro)}
        bound |= {*_BUILT_IN, *self._environment.globals}
        return list(dict.fromkeys(node.name for node in used if node.name not in bound))

    def slots(self, text: str) -> tuple[Slot, ...]:
        return tuple(
            self._make_slot(name, tag)
            for tag in self._scan(text)
            for name in self._find_variables(tag)
        )

    def signature(self, text: str) -> str:
        return repr((self.options, self.templates)) if self._scan(text) else ""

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

    def _scan(self, text: str) -> list[re.Match[str]]:
        return [tag for tag in self._tags.finditer(text) if tag.lastgroup]

    def _find_variables(self, tag: re.Match[str]) -> list[str]:
        words = _WORD.findall(tag["statement"] or tag["expression"] or "")
        if tag["statement"] and words and words[0] in _LOADS_TEMPLATE:
            words += self._included_names
        return [word for word in dict.fromkeys(words) if word in self.variables]

    @cached_property
    def _included_names(self) -> list[str]:
        # Which template a tag loads may depend on a value, so each counts as loading them all.
        return [name for text in self.templates.values() for name in self.names(text)]

    @cached_property
    def _tags(self) -> re.Pattern[str]:
        start = re.escape(self._environment.variable_start_string)
        end = re.escape(self._environment.variable_end_string)
        return re.compile(
            r"\{%[-+]?\s*raw\s*-?%\}.*?\{%[-+]?\s*endraw\s*[-+]?%\}|\{#.*?#\}"
            rf"|\{{%(?P<statement>.*?)%\}}|{start}(?P<expression>.*?){end}",
            re.DOTALL,
        )

    @cached_property
    def _environment(self) -> jinja2.Environment:
        loader = jinja2.DictLoader(self.templates)
        return ImmutableSandboxedEnvironment(
            loader=loader, undefined=_UnsetVariable, **self.options
        )
