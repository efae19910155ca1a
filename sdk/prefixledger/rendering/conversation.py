"""A history, with the notes that make each request of a conversation begin with the one before.

Current models sign their reasoning against everything ahead of it, so nothing that was sent may
change. Each user turn therefore gets a note of what was sent with it, under the key `NOTE`. The
notes stay in the caller's history, and no provider ever sees one.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Annotated, Any

import msgspec

from prefixledger.apis import Api
from prefixledger.errors import BadInput
from prefixledger.rendering.messages import (
    checksum_text,
    has_reasoning,
    is_from_model,
    is_tool_result,
    is_user_turn,
    without_reasoning,
)
from prefixledger.rendering.template import Fills
from prefixledger.values import plain

NOTE = "prefixledger"


class Opening(msgspec.Struct, frozen=True):
    """What a conversation's tools, system text and fixed messages are rendered from."""

    prefix: str
    version: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{64}\Z")]
    fills: dict[str, str]


class Note(msgspec.Struct, frozen=True, omit_defaults=True):
    checksum: int = 0  # Of the history up to and including this turn.
    opening: Opening | None = None  # Only on the turn at which the conversation took its version.
    changed: dict[str, str] = {}  # The fills that have a new value from this turn on.
    update: str = ""  # How the model was told of them.
    tail: str = ""


class Conversation:
    """A list is brought up to date in place. Its items are replaced, but never changed."""

    def __init__(self, api: Api, history: Sequence[Any]) -> None:
        if isinstance(history, str | dict):
            raise BadInput("must be a list of messages", "conversation")
        self._api, self._empty_turn = api, api.message("user", [])
        self._history = history if isinstance(history, list) else None
        self._messages = [api.user_message(m) if isinstance(m, str) else m for m in history]
        self._notes: dict[int, Note] = {}
        self._checked = 0, 0  # How many messages the last checksum covered, and that checksum.
        for index, message in enumerate(self._messages):
            if isinstance(message, dict) and NOTE in message:
                self._messages[index] = {key: message[key] for key in message if key != NOTE}
                with suppress(msgspec.ValidationError):  # A damaged note counts as a missing one.
                    if is_user_turn(message):
                        self._notes[index] = msgspec.convert(message[NOTE], Note)
        self._turn = self._find_last_turn()
        #: Whether the model has yet to answer the last user turn. If not, a tool loop is running.
        self.is_at_user_turn = not any(map(is_from_model, self._messages[self._turn + 1 :]))
        # Nothing depends on an opening until it is answered, and a list of one question may be
        # used again with other values.
        if self.is_at_user_turn and self._notes.get(self._turn, Note()).opening:
            del self._notes[self._turn]
        self.opening = next((note.opening for note in self._notes.values() if note.opening), None)
        #: How many messages have lost their reasoning.
        self.dropped_reasoning = 0

    def begin(self, opening: Opening, tail: str, binds_reasoning: bool) -> None:
        """Start on a version. Whatever was sent earlier is replaced, and its reasoning goes."""
        # An older model can keep its reasoning, and needs that of a running tool loop.
        if binds_reasoning or (self.opening and self._is_between_tool_loops()):
            self._drop_reasoning()
        self.opening = opening
        self._notes = {0: Note(tail=tail)} if self._messages[0] == self._empty_turn else {}
        self._notes[self._turn] = Note(self._checksum(self._turn), opening, tail=tail)

    def extend(
        self,
        fills: Fills,
        tail: str,
        describe_change: Callable[[Fills, Fills], str],
        binds_reasoning: bool,
    ) -> None:
        """Go on from the opening. Only a user turn that has no note yet is given anything new."""
        if self.is_at_user_turn and self._turn in self._notes:  # A retry.
            if fills == self._known_fills() and self._is_unedited(self._turn):
                return
            del self._notes[self._turn]
        last = max(self._notes)
        if binds_reasoning and (not self._is_unedited(last) or self._has_unnoted_reasoning(last)):
            self._drop_reasoning()
        if not (note := self._notes.get(self._turn)):
            known = self._known_fills()
            changed = {key: text for key, text in fills.items() if text != known[key]}
            sent = [earlier.tail for earlier in self._notes.values() if earlier.tail]
            update = describe_change(known, fills) if changed else ""
            note = Note(changed=changed, update=update, tail="" if [tail] == sent[-1:] else tail)
        self._notes[self._turn] = msgspec.structs.replace(note, checksum=self._checksum(self._turn))

    def save(self) -> None:
        """Write the notes into the caller's list."""
        if self._history is not None:
            messages = list(self._messages)
            for index, note in self._notes.items():
                if index >= 0:
                    messages[index] = {**plain(messages[index]), NOTE: msgspec.to_builtins(note)}
            self._history[:] = messages

    def messages_to_send(self) -> tuple[list[Any], int | None]:
        """The history with what its notes add, and the position of the opening turn's tail."""
        sent, opening_tail, start = list[Any](), None, 0
        for index, note in self._notes.items():
            if index < 0:
                continue
            sent += self._messages[start : index + 1]
            start = index + 1
            if sent[-1] == self._empty_turn:
                sent.pop()
            if texts := [text for text in (note.update, note.tail) if text.strip()]:
                opening_tail = len(sent) if note.opening else opening_tail
                sent.append(self._api.message("user", list(map(self._api.text, texts))))
        return sent + self._messages[start:], opening_tail

    def _find_last_turn(self) -> int:
        messages = self._messages
        for index in reversed(range(len(messages))):
            if is_user_turn(messages[index]):
                return index
        if messages and is_tool_result(messages[0]):
            return -1  # The provider holds the rest of the history, and its tool loop is running.
        # The document itself sets the task, so an empty turn holds the note. It is never sent.
        messages.insert(0, self._empty_turn)
        return 0

    def _known_fills(self) -> dict[str, str]:
        known = dict(self.opening.fills) if self.opening else {}
        for note in self._notes.values():
            known |= note.changed
        return known

    def _checksum(self, index: int) -> int:
        """Of the history up to this message. It goes on from the last one that was asked for."""
        start, checksum = self._checked if self._checked[0] <= index + 1 else (0, 0)
        self._checked = index + 1, checksum_text(self._messages[start : index + 1], checksum)
        return self._checked[1]

    def _is_unedited(self, index: int) -> bool:
        return self._notes[index].checksum == self._checksum(index)

    def _has_unnoted_reasoning(self, last_note: int) -> bool:
        """Whether the model reasoned after a turn whose note was lost, as in an earlier copy."""
        later = self._messages[last_note + 1 :]
        turn = next((at for at, message in enumerate(later) if is_user_turn(message)), len(later))
        return any(map(has_reasoning, later[turn:]))

    def _is_between_tool_loops(self) -> bool:
        before = self._messages[: self._turn][-1:]
        return self.is_at_user_turn and not any(map(is_tool_result, before))

    def _drop_reasoning(self) -> None:
        if not (count := sum(map(has_reasoning, self._messages))):
            return
        self.dropped_reasoning += count
        kept = [(at, m) for at, m in enumerate(without_reasoning(self._messages)) if m is not None]
        moved = {old: new for new, (old, _) in enumerate(kept)}
        self._messages = [message for _, message in kept]
        self._notes = {moved[index]: note for index, note in self._notes.items()}
        self._turn, self._checked = moved.get(self._turn, -1), (0, 0)
