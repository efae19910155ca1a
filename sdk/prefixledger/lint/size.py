"""Rules about how much of a prompt can be cached, for documents and request bodies alike."""

from collections.abc import Iterator

from prefixledger.caching import break_even
from prefixledger.layout import markers_of, tokens_ahead
from prefixledger.lint.findings import Fault
from prefixledger.prompt import Prompt
from prefixledger.rules import OWN_RULES
from prefixledger.slots import Rate

# Local counts are estimates, so a prefix this close above the minimum may be under it.
MARGIN = 1.1


def check(prompt: Prompt) -> Iterator[Fault]:
    if prompt.rule.assumed and (assumption := prompt.rule.assumption):
        remedy = (
            f"Describe it in {OWN_RULES}." if prompt.model else "Name the `model` that it is for."
        )
        yield Fault("assumed-rules", "note", assumption, remedy)
    if prompt.blocks:
        yield from _minimum(prompt)
        yield from _break_even(prompt)


def _minimum(prompt: Prompt) -> Iterator[Fault]:
    rule = prompt.rule
    ends = list(markers_of(prompt)) if rule.needs_marker else [len(prompt.blocks) - 1]
    if not ends:
        return
    size = round(tokens_ahead(prompt, ends[-1] + 1))
    counted = f"About {size:,} tokens can be cached, and {prompt.model} needs {rule.minimum:,}"
    if size < rule.minimum:
        reason = f"{counted}: {rule.minimum - size:,} short. It caches nothing, and says nothing."
        remedy = "Move more fixed text into the prefix, or use a model with a lower minimum."
        yield Fault("under-minimum", "warning", reason, remedy, ends[-1])
    elif size < rule.minimum * MARGIN:
        reason = f"{counted}, which is too close to call from an estimate."
        yield Fault("near-minimum", "note", reason, "See that the first calls hit.", ends[-1])


def _break_even(prompt: Prompt) -> Iterator[Fault]:
    rule, markers = prompt.rule, markers_of(prompt)
    changing = (at for at, b in enumerate(prompt.blocks) if (b.rate or 0) >= Rate.CONVERSATION)
    position = next(changing, opening_question(prompt))
    if position is None or max(markers, default=-1) < position:
        return
    write = rule.write_long if markers[max(markers)] == "long" else rule.write
    needed, written = break_even(write, rule.read), tokens_ahead(prompt, max(markers) + 1)
    stable = tokens_ahead(prompt, max((at + 1 for at in markers if at < position), default=0))
    if needed and rule.keeps(written) and (share := rule.keeps(stable) / written) < needed:
        reason = (
            f"A new conversation reads {share:.0%} of what is marked, and with writes at "
            f"{write:g}x caching only breaks even at {needed:.1%}."
        )
        remedy = "Put the fixed text first and mark its end, or leave what changes unmarked."
        yield Fault("below-break-even", "warning", reason, remedy, position)


def opening_question(prompt: Prompt) -> int | None:
    """In the body of a conversation's first call, the position of the user's last block."""
    is_body = prompt.is_body and prompt.blocks and prompt.blocks[-1].role == "user"
    if is_body and all(block.role != "assistant" for block in prompt.blocks):
        return len(prompt.blocks) - 1
    return None
