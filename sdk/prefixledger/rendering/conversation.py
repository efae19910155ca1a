"""A history, with the notes that make each request of a conversation begin with the one before.

Current models sign their reasoning against everything ahead of it, so nothing that was sent may
change. Each user turn therefore gets a note of what was sent with it, under the key `NOTE_KEY`. The
notes stay in the caller's history, and no provider ever sees one.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Annotated, Any

import msgspec

from prefixledger.documents.json_values import dump_sdk_object
from prefixledger.errors import BadInput
from prefixledger.rendering.apis import Api
from prefixledger.rendering.messages import (
    add_to_checksum,
    has_reasoning,
    is_from_model,
    is_tool_result,
    is_user_turn,
    strip_reasoning,
)
from prefixledger.rendering.template import FilledValues

NOTE_KEY = "prefixledger"


class ConversationStart(msgspec.Struct, frozen=True):
    """What a conversation's tools, system text and fixed messages are rendered from."""

    prefix: str
    version: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{64}\Z")]
    filled: dict[str, str]


class TurnNote(msgspec.Struct, omit_defaults=True):
    checksum: int = 0  # Of the user's message alone.
    start: ConversationStart | None = None  # Only on the turn that chose the version.
    following: int = 0  # How many messages already followed that turn, such as a prefill.
    changed: dict[str, str] = {}  # The values that are new from this turn on.
    update: str = ""  # How the model was told of them.
    tail: str = ""
    # What a model that binds its reasoning was last sent in this turn: the checksum of the history
    # up to the user's message, and then up to each later message.
    signed: list[int] = []


class MessageHistory:
    """The caller's messages and their notes. `save` replaces items of the list, but edits none."""

    def __init__(self, api: Api, history: Sequence[Any]) -> None:
        if isinstance(history, str | dict):
            raise BadInput("must be a list of messages", "conversation")
        self._api, self._empty_turn = api, api.format_message("user", [])
        self._history = history if isinstance(history, list) else None
        self._messages = [api.format_user_message(m) if isinstance(m, str) else m for m in history]
        self._notes = self._take_notes()
        self._is_rewritten = False  # Whether more than the last turn has to be saved.
        self._turn = self._find_last_turn()
        #: Whether the model has yet to answer the last user turn. If not, a tool loop is running.
        self.is_at_user_turn = not self._is_answered(self._turn)
        # Nothing depends on a first turn until it is answered, and a list that is never answered
        # may be used again with other values.
        note = self._notes.get(self._turn)
        if note and note.start and not self._is_answered(self._turn + note.following):
            del self._notes[self._turn]
        self.start = next((note.start for note in self._notes.values() if note.start), None)
        #: How many messages have lost their reasoning.
        self.dropped_reasoning = 0

    def begin(self, start: ConversationStart, tail: str, binds_reasoning: bool) -> None:
        """Start on a version. This replaces the prefix, so reasoning bound to it is dropped."""
        # An older model can keep its reasoning, and needs that of a running tool loop.
        if binds_reasoning or (self.start and self._is_between_tool_loops()):
            self._drop_reasoning()
        self.start, self._is_rewritten = start, True
        self._notes = {0: TurnNote(tail=tail)} if self._messages[0] == self._empty_turn else {}
        following = len(self._messages) - self._turn - 1
        note = self._notes[self._turn] = TurnNote(start=start, following=following, tail=tail)
        if self._history is not None:
            note.checksum = self._checksum_turn()
            if binds_reasoning or not any(map(has_reasoning, self._messages)):
                note.signed = self._checksums[self._turn :]

    def extend(
        self,
        filled: FilledValues,
        tail: str,
        describe_change: Callable[[FilledValues, FilledValues], str],
        binds_reasoning: bool,
    ) -> None:
        """Continue on the same version. Only a user turn without a note gets new text."""
        checksum = self._checksum_turn()
        retried = self._notes.get(self._turn) if self.is_at_user_turn else None
        if retried and (retried.checksum != checksum or filled != self._collect_sent_values()):
            del self._notes[self._turn]
        if binds_reasoning and any(map(has_reasoning, self._messages[self._find_first_edit() :])):
            self._drop_reasoning()
        if self._turn not in self._notes:
            known = self._collect_sent_values()
            changed = {key: text for key, text in filled.items() if text != known[key]}
            last_tail = next((n.tail for n in reversed(self._notes.values()) if n.tail), "")
            self._notes[self._turn] = TurnNote(
                checksum,
                changed=changed,
                update=describe_change(known, filled) if changed else "",
                tail="" if tail == last_tail else tail,
            )
        if binds_reasoning:
            self._notes[self._turn].signed = self._checksums[self._turn :]

    def save(self) -> None:
        """Write the notes into the caller's list."""
        if self._history is None or self._turn < 0:
            return
        if self._is_rewritten:
            self._history[:] = self._messages
        for index in self._notes if self._is_rewritten else (self._turn,):
            note = msgspec.to_builtins(self._notes[index])
            self._history[index] = {**dump_sdk_object(self._messages[index]), NOTE_KEY: note}

    def build_messages(self) -> tuple[list[Any], int | None]:
        """Return the messages with the text that their notes add, and the first tail's position."""
        sent, first_tail, done = list[Any](), None, 0
        for index, note in self._notes.items():
            if index < 0:
                continue
            sent += self._messages[done : index + 1]
            done = index + 1
            if sent[-1] == self._empty_turn:
                sent.pop()
            if texts := [text for text in (note.update, note.tail) if text.strip()]:
                first_tail = len(sent) if note.start else first_tail
                parts = [self._api.format_text(text) for text in texts]
                sent.append(self._api.format_message("user", parts))
        return sent + self._messages[done:], first_tail

    def _take_notes(self) -> dict[int, TurnNote]:
        notes = {}
        for index, message in enumerate(self._messages):
            if isinstance(message, dict) and NOTE_KEY in message:
                self._messages[index] = message = message.copy()
                try:
                    note = msgspec.convert(message.pop(NOTE_KEY), TurnNote)
                except msgspec.ValidationError:
                    continue  # A damaged note counts as a missing one.
                if is_user_turn(message):
                    notes[index] = note
        return notes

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

    def _collect_sent_values(self) -> dict[str, str]:
        known = dict(self.start.filled) if self.start else {}
        for note in self._notes.values():
            known |= note.changed
        return known

    def _is_answered(self, index: int) -> bool:
        return any(map(is_from_model, self._messages[index + 1 :]))

    def _checksum_turn(self) -> int:
        return add_to_checksum(0, self._messages[self._turn])

    @cached_property
    def _checksums(self) -> list[int]:
        """The checksum of the history up to each message."""
        return list(accumulate(self._messages, add_to_checksum, initial=0))[1:]

    def _find_first_edit(self) -> int:
        """Return the position from which the history may differ from what the model signed."""
        last = next((at for at, note in reversed(self._notes.items()) if note.signed), None)
        if last is None:
            return 0
        signed = self._notes[last].signed
        for index, checksum in enumerate(self._checksums[last:], last):
            if index - last < len(signed) and signed[index - last] != checksum:
                return index if index > last else 0
            if index not in self._notes and is_user_turn(self._messages[index]):
                return index  # Whatever was sent with this turn is lost, as in an earlier copy.
        return len(self._messages)

    def _is_between_tool_loops(self) -> bool:
        before = self._messages[: self._turn][-1:]
        return self.is_at_user_turn and not any(map(is_tool_result, before))

    def _drop_reasoning(self) -> None:
        if not (count := sum(map(has_reasoning, self._messages))):
            return
        self.dropped_reasoning += count
        kept = [(at, m) for at, m in enumerate(strip_reasoning(self._messages)) if m is not None]
        moved = {old: new for new, (old, _) in enumerate(kept)}
        self._messages = [message for _, message in kept]
        self._notes = {moved[index]: note for index, note in self._notes.items()}
        self._turn, self._is_rewritten = moved.get(self._turn, -1), True
        vars(self).pop("_checksums", None)
