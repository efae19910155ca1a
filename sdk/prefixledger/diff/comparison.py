"""What differs between two versions, where the cache stops matching, and what that costs."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct, structs

from prefixledger.cache.prompt import Prompt
from prefixledger.diff.block_changes import SUMMARIES, BlockChange, list_block_changes
from prefixledger.diff.divergence import Divergence, find_divergence
from prefixledger.diff.impact import CostImpact, price_change
from prefixledger.diff.value_kinds import classify_value
from prefixledger.documents.blocks import Location
from prefixledger.documents.document import Document

DiffSide = Document | Prompt  # A prompt comes from a request body, and keeps that body's markers.

_VALUE_KINDS = {"timestamp": "a time", "id": "an id", "path": "a path"}


class Diff(Struct, frozen=True):
    before: Prompt  # Both sides as the first model's cache sees them.
    after: Prompt
    kind: str | None
    divergence: Divergence | None
    models: Sequence[CostImpact]
    blocks: Sequence[BlockChange]
    notes: Sequence[str]

    @property
    def identical(self) -> bool:
        return not self.blocks

    @property
    def first_divergence(self) -> Location | None:
        return self.divergence.location if self.divergence else None

    @property
    def summary(self) -> str:
        if self.identical:
            return "The two are identical."
        if self.divergence is None:
            return "No divergence: all that a cache held still matches."
        place = self.divergence.location
        block = (place.part, place.index, place.name)
        named = (c for c in self.blocks if (c.block.part, c.block.index, c.block.name) == block)
        what = next((change.summary for change in named), SUMMARIES[self.divergence.kind])
        return f"First divergence at {place} (token {place.token:,}): {what}."

    def as_json(self) -> dict[str, Any]:
        place = self.first_divergence
        was, now = self.before.first_variable(), self.after.first_variable()
        return {
            "identical": self.identical,
            "first_divergence": place and place.as_json(),
            "kind": self.kind,
            "summary": self.summary,
            "first_variable": {"before": was and was.as_json(), "after": now and now.as_json()},
            "models": [impact.as_json() for impact in self.models],
            "blocks": [change.as_json() for change in self.blocks],
            "notes": list(self.notes),
        }


def compare_prompts(
    before: DiffSide,
    after: DiffSide,
    models: Sequence[str] = (),
    calls_per_day: float | None = None,
) -> Diff:
    """Compare on each of `models`, or else on each side's own model."""
    # A side that names no model is taken to run on the other's.
    own = before.model or after.model, after.model or before.model
    named = [(model, model) for model in models] if models else [own]
    pairs = [(_make_prompt(before, old), _make_prompt(after, new)) for old, new in named]
    impacts = [price_change(old, new, calls_per_day) for old, new in pairs]
    old, new = pairs[0]
    divergence = find_divergence(old, new)
    kind = divergence.kind if divergence else None
    if divergence and isinstance(after, Prompt) and divergence.position == len(old.blocks):
        divergence = None if kind == "appended" else divergence  # It is only the next turn.
    notes = [*_note_changing_value(old, new, divergence), *_note_fragments(before, after)]
    return Diff(old, new, kind, divergence, impacts, list_block_changes(before, after), notes)


def _make_prompt(side: DiffSide, model: str | None) -> Prompt:
    if isinstance(side, Document):
        return Prompt.from_document(side, model)
    return structs.replace(side, model=model or "")


def _note_changing_value(old: Prompt, new: Prompt, place: Divergence | None) -> Iterator[str]:
    if place and place.kind == "text":
        a, b = (side.blocks[place.position].text for side in (old, new))
        if name := classify_value(a, b, place.offset):
            yield (
                f"What changed looks like {_VALUE_KINDS[name]}. If it changes between calls, "
                "move it behind the last cache marker, or into the tail."
            )


def _note_fragments(*sides: DiffSide) -> list[str]:
    sections = (section for side in sides if isinstance(side, Document) for section in side.system)
    return [
        f"The text of {pin} is not at hand, so it is compared by its pin and not counted."
        for pin in dict.fromkeys(section.include for section in sections if not section.resolved)
    ]
