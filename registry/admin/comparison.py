"""A diff laid out for reading: changed blocks, the runs between them, and the divergence."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from django.http import HttpRequest

from prefixledger.blocks import PARTS, Block
from prefixledger.changes import Change
from prefixledger.diff import Diff, diff
from prefixledger.document import Document
from prefixledger.lines import Row
from registry.admin.layout import Layout

CONTEXT = 3
MOST_ROWS = 400  # On one page, until the reader asks for all of them.
UNSEEN = {"whitespace", "invisible", "unicode_form"}


@dataclass(frozen=True)
class Shown:
    """One row of a block, or else a count of the rows that are folded away there."""

    row: Row | None
    rewritten: bool
    caret: int | None = None  # The offset of the first divergence in this row.
    folded: int = 0


@dataclass(frozen=True)
class Panel:
    """One changed block, or else a run of blocks that did not change."""

    change: Change | None = None
    rows: Sequence[Shown] = ()
    unchanged: Sequence[Block] = ()
    rewritten: bool = False
    diverges: bool = False

    @property
    def tokens(self) -> int:
        return sum(block.tokens for block in self.unchanged)

    @property
    def is_unseen(self) -> bool:
        return bool(self.change and self.change.kind in UNSEEN)


@dataclass
class Comparison:
    diff: Diff
    inline: bool = False
    whole: bool = False
    cut: bool = field(default=False, init=False)  # Known once the panels have been read.

    @classmethod
    def of(
        cls, request: HttpRequest, before: Document, after: Document, forecast: Any
    ) -> "Comparison":
        """Documents that name no model are compared on the one that the forecast leads with."""
        view, named = request.GET, before.model or after.model
        used = [] if named or not forecast else [each["model"] for each in forecast["models"][:1]]
        result = diff(before, after, used)
        return cls(result, view.get("view") == "inline", view.get("lines") == "all")

    def layouts(self) -> list[Layout]:
        before, after = self.diff.before, self.diff.after
        scale = max(Layout(before).size, Layout(after).size)
        diverges = self.diff.first_divergence
        return [Layout(before, "Before", scale), Layout(after, "After", scale, diverges)]

    def panels(self) -> Iterator[Panel]:
        changes, first = self.diff.blocks, self._diverging()
        old = _unchanged(self.diff.before.blocks, [change.before for change in changes])
        new = _unchanged(self.diff.after.blocks, [change.after for change in changes])
        done, room, behind = 0, MOST_ROWS, False
        for change in changes:
            ahead = bisect_left(new if change.after else old, _order(change.block), key=_order)
            yield from self._runs(new[done:ahead])
            done = max(done, ahead)
            if room <= 0 and not self.whole and change is not first:
                self.cut = True
                continue
            cached = change.block.part != "params" and change.block.name != "tail"
            rows = list(self._rows(change, change is first, behind and cached, cached))
            kept = rows if self.whole else rows[: max(room, 4 * CONTEXT)]
            self.cut |= len(kept) < len(rows)
            yield Panel(change, kept, rewritten=behind and cached, diverges=change is first)
            room, behind = room - len(kept) - 1, behind or change is first
        yield from self._runs(new[done:])

    def _diverging(self) -> Change | None:
        """The change that causes the first divergence."""
        if not self.diff.divergence:
            return None
        setting = self.diff.divergence.setting
        for change in self.diff.blocks:
            if setting and change.block.name == setting.name:
                return change
            if (
                not setting
                and change.block.part != "params"
                and change.kind not in ("unsent", "renamed")
            ):
                return change
        return None

    def _runs(self, blocks: list[Block]) -> Iterator[Panel]:
        after, divergence = self.diff.after.blocks, self.diff.divergence
        edge = after[divergence.position :][:1] if divergence else ()

        def kind(block: Block) -> tuple[str, bool]:
            return block.part, any(_order(block) >= _order(first) for first in edge)

        for (_, rewritten), run in groupby(blocks, key=kind):
            yield Panel(unchanged=list(run), rewritten=rewritten)

    def _rows(self, change: Change, diverges: bool, behind: bool, cached: bool) -> Iterator[Shown]:
        rows = list(change.rows())
        at, offset = self._caret(change, rows) if diverges else (None, None)
        anchors = [index for index, row in enumerate(rows) if row.changed or index == at]
        near = {n for index in anchors for n in range(index - CONTEXT, index + CONTEXT + 1)}
        for shown, run in groupby(range(len(rows)), key=lambda n: self.whole or n in near):
            indexes = list(run)
            for index in indexes if shown else indexes[:1]:
                rewritten = behind or (cached and at is not None and index >= at)
                if shown:
                    yield Shown(rows[index], rewritten, offset if index == at else None)
                else:
                    yield Shown(None, rewritten, folded=len(indexes))

    def _caret(self, change: Change, rows: list[Row]) -> tuple[Any, Any]:
        """The row and the offset of the divergence. JSON is indented here, so its own is no use."""
        place, block = self.diff.first_divergence, change.after
        exact = place and place.line and block and _order(block) == _order(place)
        for index, row in enumerate(rows):
            if exact and place and row.after and row.after.number == place.line:
                return index, (place.column or 1) - 1
        changed = ((n, row.after or row.before) for n, row in enumerate(rows) if row.changed)
        return next(((index, line.start) for index, line in changed if line), (None, None))


def _order(block: Any) -> tuple[int, int]:
    return PARTS.index(block.part), block.index


def _unchanged(blocks: Sequence[Block], changed: list[Block | None]) -> list[Block]:
    places = {_order(block) for block in changed if block}
    return [block for block in blocks if _order(block) not in places]
