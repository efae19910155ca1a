"""What differs between two versions, where the cache stops matching, and what that costs."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct, structs

from prefixledger.blocks import Location
from prefixledger.changes import SUMMARIES, Change, changes_between
from prefixledger.divergence import Divergence, first_divergence
from prefixledger.document import Document
from prefixledger.impact import Impact, change_cost
from prefixledger.naming import name_of_change
from prefixledger.prompt import Prompt

Side = Document | Prompt  # A prompt comes from a request body, and keeps that body's markers.

_VALUES = {"timestamp": "a time", "id": "an id", "path": "a path"}


class Diff(Struct, frozen=True):
    before: Prompt  # Both sides as the first model's cache sees them.
    after: Prompt
    kind: str | None
    divergence: Divergence | None
    models: Sequence[Impact]
    blocks: Sequence[Change]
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
        return {
            "identical": self.identical,
            "first_divergence": _place(self.first_divergence),
            "kind": self.kind,
            "summary": self.summary,
            "first_variable": {
                "before": _place(self.before.first_variable()),
                "after": _place(self.after.first_variable()),
            },
            "models": [impact.as_json() for impact in self.models],
            "blocks": [change.as_json() for change in self.blocks],
            "notes": list(self.notes),
        }


def diff(
    before: Side,
    after: Side,
    models: Sequence[str] = (),
    calls_per_day: float | None = None,
) -> Diff:
    """Compare on each of `models`, or else on each side's own model."""
    # A side that names no model is taken to run on the other's.
    own = before.model or after.model, after.model or before.model
    named = [(model, model) for model in models] if models else [own]
    pairs = [(_prompt(before, old), _prompt(after, new)) for old, new in named]
    impacts = [change_cost(old, new, calls_per_day) for old, new in pairs]
    old, new = pairs[0]
    divergence = first_divergence(old, new)
    kind = divergence.kind if divergence else None
    if divergence and isinstance(after, Prompt) and divergence.position == len(old.blocks):
        divergence = None if kind == "appended" else divergence  # A conversation has gone on.
    notes = [*_about_value(old, new, divergence), *_about_fragments(before, after)]
    return Diff(old, new, kind, divergence, impacts, changes_between(before, after), notes)


def _prompt(side: Side, model: str | None) -> Prompt:
    if isinstance(side, Document):
        return Prompt.of(side, model)
    return structs.replace(side, model=model or "")


def _about_value(old: Prompt, new: Prompt, place: Divergence | None) -> Iterator[str]:
    if place and place.kind == "text":
        a, b = (side.blocks[place.position].text for side in (old, new))
        if name := name_of_change(a, b, place.offset):
            yield (
                f"What changed looks like {_VALUES[name]}. If it changes between calls, move it "
                "behind the last cache marker, or into the tail."
            )


def _about_fragments(*sides: Side) -> list[str]:
    sections = (section for side in sides if isinstance(side, Document) for section in side.system)
    return [
        f"The text of {pin} is not at hand, so it is compared by its pin and not counted."
        for pin in dict.fromkeys(section.include for section in sections if not section.resolved)
    ]


def _place(location: Location | None) -> dict[str, Any] | None:
    return location.as_json() if location else None
