"""Finds the earlier call that each call continues."""

from dataclasses import dataclass
from itertools import accumulate, pairwise

from prefixledger.audit.calls import LoggedCall, find_turn_ends
from prefixledger.audit.lru import LruIndex
from prefixledger.diff.divergence import count_common, count_common_end
from prefixledger.diff.value_kinds import CHANGING_VALUE
from prefixledger.documents.blocks import Block

_LONGEST_TAIL = 500  # Characters.


@dataclass(eq=False)
class OpenConversation:
    latest: LoggedCall


class ConversationIndex:
    def __init__(self) -> None:
        self._open: LruIndex[OpenConversation] = LruIndex(megabytes=150)
        self._sent: LruIndex[int] = LruIndex(megabytes=20)  # A hash of each call's messages.

    def find_previous(self, call: LoggedCall, agent: int) -> tuple[LoggedCall | None, bool]:
        """Record a call. Return the call before it, and whether it edited that call's history."""
        keys = call.keys[call.head :]
        openings = list(accumulate(keys, lambda ahead, key: hash((ahead, key)), initial=agent))[1:]
        pairs = [hash((agent, *pair)) for pair in pairwise(keys)]
        conversation, edited = self._find(call, openings, pairs)
        if edited and self._extends_some_call(call, openings):
            conversation, edited = None, False  # It continues a different, similar conversation.
        for whole in openings[-1:]:
            self._sent.put(whole, [whole])
        previous = conversation.latest if conversation else None
        conversation = conversation or OpenConversation(call)
        conversation.latest = call
        # The next call will contain these keys, unless it drops a tail or edits its history.
        expected = {*openings[:1], *openings[-4:], *pairs[-2:]}
        self._open.put(conversation, expected, call.memory_size)
        return previous, edited

    def _extends_some_call(self, call: LoggedCall, openings: list[int]) -> bool:
        ends = find_turn_ends(call)
        return bool(ends) and self._sent.find(openings[ends[-1] - call.head - 1]) is not None

    def _find(self, call: LoggedCall, *indexes: list[int]) -> tuple[OpenConversation | None, bool]:
        found = (next(filter(None, map(self._open.find, keys[::-1])), None) for keys in indexes)
        candidates = [conversation for conversation in found if conversation]
        for conversation in candidates:
            if _is_appended(conversation.latest, call):
                return conversation, False
        edited = next((c for c in reversed(candidates) if _is_edited(c.latest, call)), None)
        return edited, edited is not None


def _get_unshared(previous: LoggedCall, call: LoggedCall) -> list[tuple[Block, ...]]:
    """Return each call's message blocks, without the leading ones that the two have in common."""
    shared = count_common(previous.keys[previous.head :], call.keys[call.head :])
    return [each.prompt.blocks[each.head + shared :] for each in (previous, call)]


def _is_appended(previous: LoggedCall, call: LoggedCall) -> bool:
    """Whether `call` only adds turns to `previous`, ignoring any tail that `previous` had."""
    old, new = _get_unshared(previous, call)
    if not old or not new:
        return bool(new)
    if len(old) > 1 or old[0].kind != "text" or len(previous.keys) - 1 in previous.prompt.markers:
        return False
    if new[0].role == "assistant":
        return old[0].role != "assistant"
    return len(new) > 1 and _lost_its_tail(old[0].text, new[0].text)


def _lost_its_tail(old: str, new: str) -> bool:
    """Whether a short line, or a clock, was taken off one end of a question."""
    rest = old.removeprefix(new) if old.startswith(new) else old.removesuffix(new)
    if rest == old or len(rest) > _LONGEST_TAIL:
        return False
    return rest.startswith("\n") or rest.endswith("\n") or bool(CHANGING_VALUE.search(rest))


def _is_edited(previous: LoggedCall, call: LoggedCall) -> bool:
    """Whether `call` continues `previous`, but changes messages that `previous` sent.

    After an edit, later messages match again. In two conversations that only start alike, none do.
    """
    old, new = _get_unshared(previous, call)
    if not old or not new:
        return False
    if _count_turns(new) <= _count_turns(old):
        return _has_sliding_window(previous, call)
    if old[0].kind == "tool_result":
        return True
    if len(old) == 1 and old[0].role != "assistant":
        return old[0].role != new[0].role or _are_alike(old[0], new[0])
    return _matches_again(old, new)


def _has_sliding_window(previous: LoggedCall, call: LoggedCall) -> bool:
    """Whether early turns were dropped or summarised, while the latest stayed and more came."""
    ending, keys = previous.keys[previous.head :][-2:], call.keys[call.head : -1]
    was = len(previous.keys) - previous.head - 2
    return len(ending) == 2 and any(keys[at : at + 2] == ending for at in range(was))


def _matches_again(old: tuple[Block, ...], new: tuple[Block, ...]) -> bool:
    later = {(block.role, block.text) for block in new}
    kept = sum((block.role, block.text) in later for block in old[1:])
    return kept > 0 and 2 * kept >= len(old) - 1


def _count_turns(blocks: tuple[Block, ...]) -> int:
    roles = [block.role for block in blocks]
    return sum(b == "assistant" != a for a, b in pairwise(["", *roles]))


def _are_alike(old: Block, new: Block) -> bool:
    a, b = old.text, new.text
    return 2 * (count_common(a, b) + count_common_end(a, b)) >= min(len(a), len(b))
