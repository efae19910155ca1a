"""How each model's cache behaves, from the dated table in rules.toml and a team's own."""

import os
from datetime import date
from functools import cache, lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from prefixledger.errors import BadInput
from prefixledger.providers.model_ids import ModelSelector, detect_platform

RULES_VARIABLE = "PREFIXLEDGER_CACHE_RULES"

_CLAUDE_APIS = ("anthropic", "bedrock-converse")

PromptPart = Literal["tools", "system", "messages"]
NonNegativeInt = Annotated[int, msgspec.Meta(ge=0, le=10**9)]
PositiveInt = Annotated[int, msgspec.Meta(ge=1, le=10**9)]
TokenScale = Annotated[float, msgspec.Meta(ge=0.01, le=100)]
PriceFactor = Annotated[float, msgspec.Meta(ge=0, le=100)]


class CacheRule(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """How one model's cache behaves. The read and write factors multiply the input price."""

    model: str = ""
    engine: Literal["breakpoint", "step"]
    minimum: NonNegativeInt = 0
    step: PositiveInt = 1
    short_seconds: PositiveInt = 300
    long_seconds: PositiveInt | None = None
    retentions: tuple[str, ...] = ()  # The values of `prompt_cache_retention`, the longest last.
    marker: Literal["", "cache_control", "breakpoint"] = ""
    max_markers: NonNegativeInt = 0
    marks_tools: bool = False
    automatic: bool = False
    lookback: PositiveInt = 10**9
    merges_tool_runs: bool = False
    read: PriceFactor = 0.1
    write: PriceFactor = 1.0
    write_long: PriceFactor = 1.0
    scale: TokenScale = 1.0
    tool_scale: TokenScale = 1.0
    tool_overhead: NonNegativeInt = 0
    voiding: dict[PromptPart, tuple[str, ...]] = {}
    assumed: bool = False
    caveat: str = ""  # What had to be guessed about a model that is otherwise known.

    def __hash__(self) -> int:
        return hash(self.model)

    @property
    def needs_marker(self) -> bool:
        return self.engine == "breakpoint"

    def lifetime(self, cache: str = "short") -> int:
        """Return how many seconds an entry lives after its last use."""
        return (cache == "long" and self.long_seconds) or self.short_seconds

    def ttl(self, cache: str = "short") -> str | None:
        """Return the lifetime as a marker spells it, or None if the model offers no choice."""
        return format_lifetime(self.lifetime(cache)) if self.long_seconds else None

    def find_voided_part(self, setting: str) -> PromptPart | None:
        """Return the first part that is lost when a setting such as `reasoning.effort` changes."""
        return next((part for part, names in self.voiding.items() if setting in names), None)

    def count_cacheable(self, tokens: float) -> float:
        """Return how many tokens of a matching prefix of this length the cache can serve."""
        kept = tokens - tokens % self.step if self.step > 1 else tokens
        return kept if kept >= self.minimum else 0

    def without_thresholds(self) -> "CacheRule":
        """Return this rule with no minimum and no steps, so that any length can be cached."""
        return msgspec.structs.replace(self, minimum=0, step=1)

    @property
    def assumption(self) -> str | None:
        if not self.assumed:
            return self.caveat or None
        subject = f"The cache of {self.model} is not known" if self.model else "No model is named"
        grain = "at markers" if self.needs_marker else f"by itself in {self.step}-token steps"
        minimum = f"a minimum of {self.minimum:,} tokens" if self.minimum else "no minimum"
        return (
            f"{subject}: assumed to cache {grain}, with {minimum} "
            f"and a lifetime of {format_lifetime(self.short_seconds)}."
        )


def format_lifetime(seconds: int) -> str:
    return f"{seconds // 3600}h" if seconds % 3600 == 0 else f"{seconds / 60:g}m"


def get_rule(model: str | None, api: str = "") -> CacheRule:
    """Return a model's rule, by any of its ids. `api` decides the rule of an unknown model."""
    return _resolve_rule(model or "", api, os.environ.get(RULES_VARIABLE, ""))


def resolve_alias(model: str, default: str | None, api: str) -> str:
    """Return `default` in place of a name that no rule knows, such as a gateway's alias."""
    if not default or not _is_unknown(model, api, os.environ.get(RULES_VARIABLE, "")):
        return model
    # On these APIs an unknown name is taken for Claude, unless the default also needs markers.
    is_available = api not in _CLAUDE_APIS or get_rule(default, api).marker == "cache_control"
    return default if is_available else model


def _is_unknown(model: str, api: str, rules_path: str) -> bool:
    row, rule = _match_rule(model, detect_platform(model, api), rules_path)
    return rule.assumed and row.models == ("*",)


@lru_cache(maxsize=4096)
def _resolve_rule(model: str, api: str, rules_path: str) -> CacheRule:
    platform = detect_platform(model, api)
    is_claude = api in _CLAUDE_APIS and _is_unknown(model, api, rules_path)
    _, rule = _match_rule("claude" if is_claude else model, platform, rules_path)
    merges = rule.merges_tool_runs and not platform
    return msgspec.structs.replace(rule, model=model, merges_tool_runs=merges)


@cache
def get_rules_date() -> date:
    """Return the day on which the shipped rules were last checked against providers' manuals."""
    return msgspec.toml.decode(Path(__file__).with_suffix(".toml").read_bytes())["as_of"]


def _match_rule(model: str, platform: str, rules_path: str) -> tuple[ModelSelector, CacheRule]:
    return next(
        (row, rule) for row, rule in _load_rules(rules_path) if row.matches(model, platform)
    )


@cache
def _load_rules(rules_path: str) -> list[tuple[ModelSelector, CacheRule]]:
    families: dict[str, Any] = {}
    shipped = _read_rules(Path(__file__).with_suffix(".toml"), families)
    return _read_rules(Path(rules_path), families) + shipped if rules_path else shipped


def _read_rules(path: Path, families: dict[str, Any]) -> list[tuple[ModelSelector, CacheRule]]:
    place = str(path)
    try:
        table = msgspec.toml.decode(path.read_text(encoding="utf-8-sig"), type=RulesFile)
        for name, family in table.families.items():
            place = f"{path}, family {name}"
            families[name] = _inherit_family(family, families)
        rows = []
        for number, row in enumerate(table.rules, 1):
            place = f"{path}, rule {number}"
            keys = {key: row[key] for key in row if key not in ModelSelector.__struct_fields__}
            rule = msgspec.convert(_inherit_family(keys, families), CacheRule)
            rows.append((msgspec.convert(row, ModelSelector), rule))
    except (OSError, ValueError, RecursionError, msgspec.MsgspecError) as error:
        raise BadInput(f"{place}: {error}", field=RULES_VARIABLE) from error
    return rows


class RulesFile(msgspec.Struct, forbid_unknown_fields=True):
    as_of: Any = None
    families: dict[str, dict[str, Any]] = {}
    rules: list[dict[str, Any]] = []


def _inherit_family(keys: dict[str, Any], families: dict[str, Any]) -> dict[str, Any]:
    own = dict(keys)
    like = str(own.pop("like", ""))
    if like and like not in families:
        raise ValueError(f"`like` must be one of {', '.join(families)}")
    return families.get(like, {}) | own
