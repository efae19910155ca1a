"""Lays a diff out for a page: edited blocks, unchanged blocks, and the first divergence."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from typing import Any

from django.http import HttpRequest

from dashboard.components.layout_bar import LayoutBar
from prefixledger.diff.block_changes import BlockChange
from prefixledger.diff.comparison import Diff, compare_prompts
from prefixledger.diff.lines import DiffRow
from prefixledger.documents.blocks import PARTS, Block, Location
from prefixledger.documents.document import Document

CONTEXT_LINES = 3
MAX_ROWS = 400  # On one page, until the reader asks for all of them.
INVISIBLE_KINDS = {"whitespace", "invisible", "unicode_form"}
MOVE_KINDS = {"moved", "tool_order"}


@dataclass(frozen=True)
class PanelRow:
    """One row of a block, or else a count of the rows that are folded away there."""

    row: DiffRow | None
    rewritten: bool
    caret: int | None = None  # The offset of the first divergence in this row.
    folded: int = 0


@dataclass(frozen=True)
class DiffPanel:
    """One edited block, or else a run of blocks whose text did not change."""

    change: BlockChange | None = None
    rows: Sequence[PanelRow] = ()
    unchanged: Sequence[Block] = ()
    moved: bool = False
    rewritten: bool = False
    diverges: bool = False

    @property
    def tokens(self) -> int:
        return sum(block.tokens for block in self.unchanged)

    @property
    def is_invisible(self) -> bool:
        return bool(self.change and self.change.kind in INVISIBLE_KINDS)


@dataclass
class DiffDisplay:
    diff: Diff
    inline: bool = False
    all_lines: bool = False
    truncated: bool = field(default=False, init=False)  # It is set by `panels`.

    @classmethod
    def from_request(
        cls, request: HttpRequest, before: Document, after: Document, forecast: Any
    ) -> "DiffDisplay":
        """Compare two documents. If neither names a model, use the forecast's first model."""
        query, named = request.GET, before.model or after.model
        used = [] if named or not forecast else [each["model"] for each in forecast["models"][:1]]
        result = compare_prompts(before, after, used)
        return cls(result, query.get("view") == "inline", query.get("lines") == "all")

    def layouts(self) -> list[LayoutBar]:
        before, after = self.diff.before, self.diff.after
        scale = max(LayoutBar(before).size, LayoutBar(after).size)
        diverges = self.diff.first_divergence
        return [LayoutBar(before, "Before", scale), LayoutBar(after, "After", scale, diverges)]

    def panels(self) -> Iterator[DiffPanel]:
        room, found = MAX_ROWS, False
        for panel in self._list_panels():
            diverges = not found and self._could_diverge(panel)
            panel, found = replace(panel, diverges=diverges), found or diverges
            if not panel.change:
                yield panel
            elif room > 0 or self.all_lines or diverges:
                rows = list(self._list_rows(panel.change, panel))
                kept = rows if self.all_lines else rows[: max(room, 4 * CONTEXT_LINES)]
                self.truncated |= len(kept) < len(rows)
                room -= len(kept) + 1
                yield replace(panel, rows=kept)
            else:
                self.truncated = True

    def _list_panels(self) -> Iterator[DiffPanel]:
        edits = [change for change in self.diff.blocks if change.kind not in MOVE_KINDS]
        old = _exclude_blocks(self.diff.before.blocks, [change.before for change in edits])
        new = _exclude_blocks(self.diff.after.blocks, [change.after for change in edits])
        done = 0
        for change in edits:
            side = new if change.after else old
            ahead = bisect_left(side, _get_order(change.block), key=_get_order)
            yield from self._group_unchanged(new[done:ahead])
            done = max(done, ahead)
            rewritten = bool(change.after) and self._is_rewritten(change.block)
            yield DiffPanel(change, rewritten=rewritten)
        yield from self._group_unchanged(new[done:])

    @cached_property
    def _moved(self) -> set[tuple[int, int]]:
        return {_get_order(each.block) for each in self.diff.blocks if each.kind in MOVE_KINDS}

    def _group_unchanged(self, blocks: list[Block]) -> Iterator[DiffPanel]:
        for (_, rewritten), group in groupby(blocks, lambda b: (b.part, self._is_rewritten(b))):
            run = list(group)
            moved = not self._moved.isdisjoint(map(_get_order, run))
            yield DiffPanel(unchanged=run, rewritten=rewritten, moved=moved)

    def _is_rewritten(self, block: Block) -> bool:
        """Whether a block of the new version is cached, and holds or follows the divergence."""
        blocks, at = self.diff.after.blocks, self.diff.divergence
        if not at or at.position >= len(blocks):
            return False
        return _get_order(blocks[at.position]) <= _get_order(block) <= _get_order(blocks[-1])

    def _could_diverge(self, panel: DiffPanel) -> bool:
        change, divergence = panel.change, self.diff.divergence
        if not (change and divergence):
            return panel.rewritten
        if divergence.setting:
            return (change.block.part, change.block.name) == ("params", divergence.setting.name)
        if not change.after:
            return change.block.part != "params"
        return panel.rewritten

    def _list_rows(self, change: BlockChange, panel: DiffPanel) -> Iterator[PanelRow]:
        rows = list(change.rows())
        at, offset = self._find_caret(change, rows) if panel.diverges else (-1, None)
        anchors = [index for index, row in enumerate(rows) if row.changed or index == at]
        near = {index + n for index in anchors for n in range(-CONTEXT_LINES, CONTEXT_LINES + 1)}
        for shown, run in groupby(range(len(rows)), key=lambda n: self.all_lines or n in near):
            indexes = list(run)
            if not shown and len(indexes) > 1:
                yield PanelRow(None, panel.rewritten and indexes[0] >= at, folded=len(indexes))
                continue
            for n in indexes:
                yield PanelRow(rows[n], panel.rewritten and n >= at, offset if n == at else None)

    def _find_caret(self, change: BlockChange, rows: list[DiffRow]) -> tuple[int, int | None]:
        """Return the divergence's row and offset. In indented JSON, take the first change."""
        at = self.diff.first_divergence
        if at and at.column and change.after and _get_order(change.after) == _get_order(at):
            for index, row in enumerate(rows):
                if row.after and row.after.number == at.line:
                    return index, at.column - 1
        changed = ((n, row.after or row.before) for n, row in enumerate(rows) if row.changed)
        return next(((index, line.start) for index, line in changed if line), (-1, None))


def _get_order(block: Block | Location) -> tuple[int, int]:
    return PARTS.index(block.part), block.index


def _exclude_blocks(blocks: Sequence[Block], edited: list[Block | None]) -> list[Block]:
    positions = {_get_order(block) for block in edited if block}
    return [block for block in blocks if _get_order(block) not in positions]
