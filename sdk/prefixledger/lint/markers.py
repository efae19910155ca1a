"""Rules about the cache markers of a request body. Rendering places those of a document."""

import re
from collections.abc import Iterator
from itertools import pairwise

from prefixledger.cache.prompt import Prompt
from prefixledger.cache.spans import count_ahead, count_positions, find_markers
from prefixledger.lint.findings import Severity, Violation
from prefixledger.lint.size import find_opening_question

_CLOCK_OR_ID = re.compile(
    r"(?<![\d:])[0-2]\d:[0-5]\d:[0-5]\d(?![\d:])|\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b"
)


def check_markers(prompt: Prompt) -> Iterator[Violation]:
    if prompt.blocks and prompt.rule.needs_marker:
        yield from _check_count(prompt)
        yield from _check_lifetimes(prompt)
        yield from _check_unmarkable(prompt)
        yield from _check_fixed_part(prompt)
        yield from check_lookback(prompt)
    yield from _check_literal_clocks(prompt)


def _check_count(prompt: Prompt) -> Iterator[Violation]:
    rule, positions = prompt.rule, list(prompt.marker_positions)
    if prompt.automatic or (rule.automatic and not prompt.explicit):
        positions.append(len(prompt.blocks) - 1)
    if len(positions) > rule.max_markers:
        refused = rule.marker != "breakpoint"
        outcome = "the request will be refused" if refused else "the earliest will not be written"
        reason = f"{len(positions)} markers found and {rule.max_markers} allowed, so {outcome}."
        remedy = "Keep one at the end of the fixed part and one at the end of the conversation."
        severity: Severity = "error" if refused else "warning"
        yield Violation("too-many-markers", severity, reason, remedy, positions[rule.max_markers])


def _check_lifetimes(prompt: Prompt) -> Iterator[Violation]:
    markers, last = sorted(prompt.markers.items()), len(prompt.blocks) - 1
    if prompt.automatic:
        markers.append((last, prompt.automatic))
    for (earlier, first), (position, second) in pairwise(markers):
        if (first, second) == ("short", "long"):
            reason = "A long lifetime follows a short one, so the request will be refused."
            remedy = "Put every long lifetime ahead of the short ones."
        elif earlier == position and first != second:
            reason = "This marker and the top-level one differ in lifetime, which is refused."
            remedy = "Remove one of them."
        else:
            continue
        yield Violation("lifetime-order", "error", reason, remedy, position)


def _check_unmarkable(prompt: Prompt) -> Iterator[Violation]:
    for position in prompt.markers:
        block = prompt.blocks[position]
        is_empty = block.kind == "text" and not block.text.strip()
        if block.kind == "thinking" and prompt.api == "anthropic":
            reason = "A thinking block cannot carry a marker, so the request will be refused."
            remedy = "Mark the block behind it."
        elif is_empty and prompt.rule.marker == "cache_control":
            reason = "An empty text block cannot carry a marker, so the request will be refused."
            remedy = "Remove the block, and mark the one before it."
        else:
            continue
        yield Violation("unmarkable-block", "error", reason, remedy, position)


def _check_fixed_part(prompt: Prompt) -> Iterator[Violation]:
    """Report tools and system text that are long enough to cache but are not marked."""
    markers = find_markers(prompt)
    fixed = sum(block.part != "messages" for block in prompt.blocks)
    size = round(count_ahead(prompt, fixed))
    question = find_opening_question(prompt)
    ahead = [at for at in markers if at < (fixed if question is None else question)]
    if not prompt.rule.count_cacheable(size) or ahead:
        return
    remedy = "Put a marker at the end of the fixed part."
    if question in markers:
        reason = (
            "The only marker is on the user's message, so every new question writes about "
            f"{size:,} fixed tokens again and never reads them."
        )
        yield Violation("write-only-marker", "error", reason, remedy, question)
    else:
        reason = f"No marker ends these {size:,} fixed tokens, so no new conversation reads them."
        yield Violation("unmarked-prefix", "warning", reason, remedy, fixed - 1)


def check_lookback(prompt: Prompt) -> Iterator[Violation]:
    """Report a marker that cannot look back as far as the end of the previous call."""
    rule, blocks = prompt.rule, prompt.blocks
    replies = [
        at for at in range(1, len(blocks)) if blocks[at].role == "assistant" != blocks[at - 1].role
    ]
    if not replies:
        return
    nearest = min((at for at in find_markers(prompt) if at >= replies[-1] - 1), default=0)
    gap = sum(count_positions(rule, blocks, at) for at in range(replies[-1], nearest + 1))
    if gap >= rule.lookback:
        reason = (
            f"This marker is {gap} blocks past the end of the previous call, and {prompt.model} "
            f"looks back {rule.lookback}, so the conversation is written again."
        )
        yield Violation("look-back", "warning", reason, "Add a marker between the two.", nearest)


def _check_literal_clocks(prompt: Prompt) -> Iterator[Violation]:
    for position, block in enumerate(prompt.blocks):
        if block.part == "system" and (match := _CLOCK_OR_ID.search(block.text)):
            reason = (
                f"`{match[0]}` looks like {'an id' if match[1] else 'a time'}. If it changes "
                "between calls, nothing behind it is read from the cache."
            )
            remedy = "Move it behind the last marker, to the end of the request."
            yield Violation("volatile-value", "warning", reason, remedy, position, match.start())
