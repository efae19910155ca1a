"""Turns a prompt into the spans that the cache model works with, in its model's tokens."""

from collections.abc import Sequence

from prefixledger.cache.model import CacheSpan
from prefixledger.cache.prompt import Prompt
from prefixledger.cache.rules import CacheRule
from prefixledger.documents.blocks import PARTS, Block
from prefixledger.documents.slots import Rate


def make_spans(prompt: Prompt, scale: float = 1) -> list[CacheSpan]:
    """Make one span for each block. For a step cache, also split before each faster variable.

    `scale` corrects the estimated sizes by what usage has shown.
    """
    rule, markers, settings = prompt.rule, find_markers(prompt), _group_settings(prompt)
    spans: list[CacheSpan] = []
    rate = Rate.DEPLOYMENT
    for position, block in enumerate(prompt.blocks):
        key, done = (block.key, settings[block.part]), 0.0
        for slot in block.slots:
            if slot.rate > rate and not rule.needs_marker:
                ahead = count_block(rule, block, slot.start) * scale
                spans.append(CacheSpan((key, slot.start), ahead - done, rate=rate))
                done = ahead
            rate = max(rate, slot.rate)
        tokens = count_block(rule, block) * scale - done
        positions = count_positions(rule, prompt.blocks, position)
        spans.append(CacheSpan(key, tokens, markers.get(position), rate, positions))
    return spans


def count_block(rule: CacheRule, block: Block, offset: int | None = None) -> float:
    """Estimate the model's token count for a block, or for its text before `offset`."""
    tokens: float = block.tokens if offset is None else block.tokens_before(offset)
    if block.part != "tools":
        return tokens * rule.scale
    if block.kind != "slot":  # A slot's size is declared, and so needs no allowance for framing.
        tokens *= rule.tool_scale
    return tokens * rule.scale + (rule.tool_overhead if block.index == 0 and tokens else 0)


def count_ahead(prompt: Prompt, position: int | None = None, offset: int = 0) -> float:
    """Estimate the model's token count before a place. The default is everything but the tail."""
    rule = prompt.rule
    whole = sum(count_block(rule, block) for block in prompt.blocks[:position])
    return whole + (count_block(rule, prompt.blocks[position or 0], offset) if offset else 0)


def count_tail(prompt: Prompt) -> float:
    return count_block(prompt.rule, prompt.tail) if prompt.tail else 0


def find_markers(prompt: Prompt) -> dict[int, str]:
    """Return the markers in effect, by position, including one that the provider adds itself."""
    rule, markers = prompt.rule, dict(prompt.markers)
    automatic = prompt.automatic or ("short" if rule.automatic and not prompt.explicit else None)
    if automatic and prompt.blocks:
        markers.setdefault(len(prompt.blocks) - 1, automatic)
    # OpenAI ignores the earliest of too many. The others refuse the request, which lint reports.
    first = -rule.max_markers if rule.marker == "breakpoint" else 0
    return dict(sorted(markers.items())[first:]) if rule.needs_marker else {}


def find_longest_marker(prompt: Prompt) -> str | None:
    """Return the longest lifetime that a marker in effect asks for, or None without markers."""
    lifetimes = find_markers(prompt).values()
    return "long" if "long" in lifetimes else "short" if lifetimes else None


def count_positions(rule: CacheRule, blocks: Sequence[Block], position: int) -> int:
    """Count a block's share of the look-back. A run of tool calls or results may count once."""
    kind = blocks[position].kind
    in_run = position and kind in ("tool_use", "tool_result") and blocks[position - 1].kind == kind
    return 0 if in_run and rule.merges_tool_runs else 1


def _group_settings(prompt: Prompt) -> dict[str, frozenset[object]]:
    """Return, for each part, the settings that must match for it to be read from the cache."""
    settings = prompt.voiding_settings().items()
    return {
        part: frozenset((name, value) for name, (first, value) in settings if first in PARTS[:end])
        for end, part in enumerate(PARTS, start=1)
    }
