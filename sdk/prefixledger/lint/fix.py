"""Moves sentences that change often to after the text that could be cached."""

from bisect import bisect_left
from itertools import pairwise
from typing import Any, NamedTuple

from prefixledger.documents.document import Document
from prefixledger.documents.slots import Rate
from prefixledger.lint.excerpts import take_sentences
from prefixledger.lint.sentences import LINE_END


class MovedText(NamedTuple):
    """Text that an edit moves, and where it was."""

    text: str
    place: str  # Such as "system[0] persona, line 2".
    field: str  # As in `Document.texts`.
    offset: int


def fix_document(document: Document) -> Document:
    """Move the sentences that hold a per-request variable to the tail. Fragments stay."""
    data, moves = _take_from_parts(document, Rate.REQUEST, ("system", "messages"))
    if not moves:
        return document
    tail = [document.tail.rstrip("\r\n ")] if document.tail.strip() else []
    return Document.parse(data | {"tail": "\n".join([*tail, *(move.text for move in moves)])})


def list_moves(document: Document) -> list[MovedText]:
    """List the text that `fix_document` moves to the tail, in order."""
    return _take_from_parts(document, Rate.REQUEST, ("system", "messages"))[1]


def reorder_by_rate(document: Document) -> Document:
    """Apply `fix_document`, then move other variables to final sections, slowest first."""
    document = fix_document(document)
    for rate in (Rate.DAY, Rate.TENANT, Rate.USER, Rate.CONVERSATION):
        data, moves = _take_from_parts(document, rate, ("system",))
        if moves:
            name = f"per-{rate.label}"
            while any(section.get("name") == name for section in data["system"]):
                name += "-2"
            data["system"].append({"name": name, "text": "\n".join(move.text for move in moves)})
            document = Document.parse(data)
    return document


def _take_from_parts(
    document: Document, rate: Rate, parts: tuple[str, ...]
) -> tuple[Any, list[MovedText]]:
    """Return the data without the sentences of this rate, and the sentences removed."""
    data, moves = dict(document.data), []
    for part in filter(data.get, parts):
        data[part] = []
        blocks: list[dict[str, Any]] = [*document.data[part], {}]
        for index, (block, following) in enumerate(pairwise(blocks)):
            text = "" if block.get("include") else block["text"]
            kept, taken = take_sentences(document.engine, text, rate)
            # Without a message that the next one answers, the turns would no longer alternate.
            answered = following and following.get("role") != block.get("role")
            if not taken or (answered and not kept.strip()):
                data[part].append(block)
                continue
            field, name = f"{part}[{index}]", block.get("role") or document.system[index].name
            line_ends = [match.start() for match in LINE_END.finditer(text)]
            for offset, words in taken.items():
                line = bisect_left(line_ends, offset) + 1
                place = f"{field} {name}, line {line}"
                moves.append(MovedText(words, place, f"{field}.text", offset))
            if kept.strip():
                data[part].append(block | {"text": kept})
    return data, moves
