"""Rules about how much of a prompt can be cached, for documents and request bodies alike."""

from collections.abc import Iterator

from prefixledger.cache.model import find_break_even
from prefixledger.cache.prompt import Prompt
from prefixledger.cache.rules import RULES_VARIABLE
from prefixledger.cache.spans import count_ahead, find_markers
from prefixledger.documents.slots import Rate
from prefixledger.lint.findings import Violation

# Local counts are estimates, so a prefix this close above the minimum may be under it.
MARGIN = 1.1


def check_cacheable_size(prompt: Prompt) -> Iterator[Violation]:
    if prompt.rule.assumed and (assumption := prompt.rule.assumption):
        remedy = "Name the `model` that it is for."
        if prompt.model:
            remedy = f"Describe it in {RULES_VARIABLE}."
        yield Violation("assumed-rules", "note", assumption, remedy)
    if prompt.blocks:
        yield from _check_minimum(prompt)
        yield from _check_break_even(prompt)


def _check_minimum(prompt: Prompt) -> Iterator[Violation]:
    rule = prompt.rule
    ends = list(find_markers(prompt)) if rule.needs_marker else [len(prompt.blocks) - 1]
    if not ends:
        return
    size = round(count_ahead(prompt, ends[-1] + 1))
    counted = f"About {size:,} tokens can be cached, and {prompt.model} needs {rule.minimum:,}"
    if size < rule.minimum:
        reason = f"{counted}: {rule.minimum - size:,} short. It caches nothing, and says nothing."
        remedy = "Move more fixed text into the prefix, or use a model with a lower minimum."
        yield Violation("under-minimum", "warning", reason, remedy, ends[-1])
    elif size < rule.minimum * MARGIN:
        reason = f"{counted}, which is too close to call from an estimate."
        yield Violation("near-minimum", "note", reason, "See that the first calls hit.", ends[-1])


def _check_break_even(prompt: Prompt) -> Iterator[Violation]:
    rule, markers = prompt.rule, find_markers(prompt)
    changing = (at for at, b in enumerate(prompt.blocks) if (b.rate or 0) >= Rate.CONVERSATION)
    position = next(changing, find_opening_question(prompt))
    if position is None or max(markers, default=-1) < position:
        return
    write = rule.write_long if markers[max(markers)] == "long" else rule.write
    needed, written = find_break_even(write, rule.read), count_ahead(prompt, max(markers) + 1)
    stable = count_ahead(prompt, max((at + 1 for at in markers if at < position), default=0))
    if not (needed and rule.count_cacheable(written)):
        return
    if (share := rule.count_cacheable(stable) / written) < needed:
        reason = (
            f"A new conversation reads {share:.0%} of what is marked, and with writes at "
            f"{write:g}x caching only breaks even at {needed:.1%}."
        )
        remedy = "Put the fixed text first and mark its end, or leave what changes unmarked."
        yield Violation("below-break-even", "warning", reason, remedy, position)


def find_opening_question(prompt: Prompt) -> int | None:
    """Return the position of the user's last block, if this request opens a conversation."""
    is_question = prompt.is_request and prompt.blocks and prompt.blocks[-1].role == "user"
    if is_question and all(block.role != "assistant" for block in prompt.blocks):
        return len(prompt.blocks) - 1
    return None
