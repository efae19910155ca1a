"""Reads usage from CSV, in which the columns are named like an event's fields."""

import csv
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, product
from typing import NamedTuple, TextIO
from uuid import uuid4

from msgspec.structs import fields

from prefixledger.errors import BadInput
from prefixledger.providers.usage import consoles, json_records, langfuse, litellm, schemas
from prefixledger.providers.usage.event import MAX_LABEL
from prefixledger.providers.usage.streams import ResponseBody
from prefixledger.providers.usage.unpacking import MB, InputTooLarge

FieldPath = tuple[str, ...]

ROWS_BEFORE_HEADER = 20
REQUESTS = (
    *("numrequests", "nummodelrequests", "numberofrequests", "requestcount", "totalrequests"),
    *("apirequests", "calls", "numcalls", "callcount", "totalcalls"),
)
LONGEST_HEADER = 2**18
ROW_TOO_LARGE = (
    f"the row has more than {json_records.MAX_RECORD // MB} MB or "
    f"{json_records.MAX_RECORD_VALUES:,} separators; check that its quotes are closed"
)
EMPTY_CELLS = {"", "null", "none", "nan", "n/a", "na", "-"}
BOOLEAN_WORDS = {"yes": "true", "no": "false", "y": "true", "n": "false"}
CACHE_COUNT = re.compile(r"(?!.*(miss|cost|price|usd|rate)).*cach.*(token|read|writ|creat)|cached$")
ANY_COUNT = re.compile(rf"{CACHE_COUNT.pattern}|.*token|.*output|.*completion")
TIME_OF_DAY = re.compile(r":|^\d+(\.\d+)?$")
WHOLE_NUMBER = re.compile(r"([0-9]+)([.,]00?)?")
EXPONENT = re.compile(r"[0-9]\.([0-9]+)[eE]\+?([0-9]{1,2})")
GROUPED = re.compile(r"[0-9]{1,3}(?P<mark>[\s,.'])[0-9]{3}((?P=mark)[0-9]{3})*")


def _normalise_name(name: str) -> str:
    """Letter case, spaces, dots and underscores make no difference to a column's name."""
    return re.sub(r"^usage(metadata)?(?=.)", "", re.sub(r"[\W_]", "", name.lower()))


def _list_paths(shape: type, *parent: str) -> list[FieldPath]:
    return [(*parent, field.encode_name) for field in fields(shape)]


def _map_columns() -> dict[str, FieldPath]:
    """Map each column name to its field. If two fields have the same name, the first wins."""
    lifetimes = _list_paths(schemas.WritesByLifetime, "usage", "cache_creation")
    paths = [
        *_list_paths(schemas.UsageRecord),
        *_list_paths(schemas.ProviderUsage, "usage"),
        *_list_paths(schemas.InputDetails, "usage", "prompt_tokens_details"),
        *_list_paths(schemas.InputDetails, "usage", "input_tokens_details"),
        *lifetimes,
    ]
    return {
        **{_normalise_name(path[-1]): path for path in lifetimes},
        **{_normalise_name("".join(path)): path for path in reversed(paths)},
        # Bedrock's other names normalise to Anthropic's, and mean the same.
        "cachewriteinputtokens": ("usage", "cache_creation_input_tokens"),
        "date": ("timestamp",),
        "datetime": ("timestamp",),
        "modelname": ("model",),
        **dict.fromkeys(REQUESTS, ("requests",)),
        # The AI SDK's names normalise to Codex's, and include the cache as those do.
        "cachedinputtokens": ("usage", "cached_input_tokens"),
        # OpenRouter's export of its activity
        "generationid": ("id",),
        "modelpermaslug": ("model",),
        "tokensprompt": ("usage", "prompt_tokens"),
        "tokenscached": ("usage", "cached_tokens"),
        "tokenscompletion": ("usage", "completion_tokens"),
    }


COLUMNS = _map_columns()
INPUTS = {"usage", "inputtokens", "prompttokens", "prompttokencount", "uncachedtokens"}
INPUTS |= {"tokensprompt", "inputtokensnocache", _normalise_name("usageDetails")}
OUTPUTS = {"usage", "outputtokens", "completiontokens", "candidatestokencount", "tokenscompletion"}
TOTALS = {"totaltokens", "totaltokencount"}
# Exports whose rows have readers of their own, by a column that only they have.
EXPORTS = {"calltype": litellm.COLUMNS, _normalise_name("usageDetails"): langfuse.COLUMNS}


def _find_cache_count(name: str) -> FieldPath | None:
    """Return the field for a column of cached tokens that was added to an export."""
    return COLUMNS.get(name, (f"{name}_tokens",))[-1:] if CACHE_COUNT.match(name) else None


class CsvHeader(NamedTuple):
    line: int
    separator: str
    names: list[str]


def find_header(head: str) -> CsvHeader | None:
    """Find the first row that names an input count, skipping any titles above it."""
    first_lines = enumerate(head.split("\n", ROWS_BEFORE_HEADER)[:ROWS_BEFORE_HEADER], start=1)
    for (number, line), separator in product(first_lines, ",;\t|"):
        if len(line) > LONGEST_HEADER:
            continue
        with suppress(csv.Error):
            names = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            if len(names) > 1 and not INPUTS.isdisjoint(map(_normalise_name, names)):
                return CsvHeader(number, separator, names)
    return None


def read_rows(
    header: CsvHeader, head: str, rest: TextIO, limit: float
) -> Iterator[tuple[int, list[str]]]:
    """Yield the non-empty rows below the header, each with the line on which it starts."""
    csv.field_size_limit(json_records.MAX_RECORD)  # An export may have a column of prompts.
    numbered = json_records.number_lines(head, rest, limit)
    start = header.line + 1

    def read_lines() -> Iterator[str]:
        """Quoted line breaks let a row span any number of lines, so its size is added up."""
        size = separators = 0
        for number, line in islice(numbered, header.line, None):
            if number == start:
                size = separators = 0
            size, separators = size + len(line) + 1, separators + line.count(header.separator)
            if size > json_records.MAX_RECORD or separators > json_records.MAX_RECORD_VALUES:
                raise InputTooLarge(ROW_TOO_LARGE, f"line {start}")
            yield f"{line}\n"

    reader = csv.reader(
        read_lines(), delimiter=header.separator, skipinitialspace=True, strict=True
    )
    try:
        for row in reader:
            if any(map(str.strip, row)) and row != header.names:
                yield start, row
            start = header.line + reader.line_num + 1
    except csv.Error as error:
        raise BadInput(f"not CSV that can be read: {error}", f"line {start}") from None


class CsvColumns:
    def __init__(self, header: CsvHeader) -> None:
        self.header = header
        names = [_normalise_name(name)[:MAX_LABEL] for name in header.names]
        self.console, self.load_id = consoles.find_export(names), uuid4().hex
        self.decimal_mark = "," if header.separator == ";" else "."
        self.constants = {"provider": "openrouter"} if "modelpermaslug" in names else {}
        self.paths: list[FieldPath | None]
        export = next((EXPORTS[mark] for mark in EXPORTS if mark in names), None)
        if export and "starttime" in names:
            own = {_normalise_name(name): (name,) for name in export}
            self.paths = [own.get(name) or _find_cache_count(name) for name in names]
        else:
            known = COLUMNS | (self.console.columns if self.console else {})
            self.paths = [known.get(name) for name in names]
            self._check_unknown_columns(names)
        self.counts_requests = ("requests",) in self.paths

    def _check_unknown_columns(self, names: list[str]) -> None:
        needed = ANY_COUNT if OUTPUTS.isdisjoint(names) else CACHE_COUNT
        knows_cache = any(name in COLUMNS and CACHE_COUNT.match(name) for name in names)
        can_reconcile = knows_cache and needed is CACHE_COUNT and not TOTALS.isdisjoint(names)
        for index, (name, shown) in enumerate(zip(names, self.header.names, strict=True)):
            if self.paths[index] is not None or not needed.match(name):
                continue
            if not can_reconcile:
                raise BadInput(
                    f"the column {shown[:60]!r} would be left out of the figures; name it as its "
                    "provider does, such as cache_read_input_tokens or output_tokens",
                    f"line {self.header.line}",
                )
            # It refuses only those rows in which it is the one sign of cached tokens.
            self.paths[index] = ("usage", re.sub(r"\W", "_", shown[:60], flags=re.ASCII))

    def read_row(self, row: list[str]) -> ResponseBody | None:
        if len(row) < len(self.paths) or any(row[len(self.paths) :]):
            raise BadInput(f"{len(row)} cells under a header of {len(self.paths)}")
        body: ResponseBody = dict(self.constants)
        for path, cell in zip(self.paths, map(str.strip, row), strict=False):
            if path and cell.lower() not in EMPTY_CELLS:
                place = body
                for key in path[:-1]:
                    if not isinstance(place := place.setdefault(key, {}), dict):
                        raise BadInput("expected a JSON object", key)
                value = self._read_cell(path, cell)
                if place.setdefault(path[-1], value) != value and path[0] == "usage":
                    raise BadInput("two columns give different counts", path[-1])
                place[path[-1]] = value
        if "timestamp" in body and re.match(r"\d\d?:", str(body.get("time"))):
            body["time"] = f"{body['timestamp']} {body['time']}"  # A date and a time of day.
        if self.console:
            return self.console.complete_row(body, self.load_id)
        day = str(body.get("time") or body.get("timestamp") or 0)
        if self.counts_requests and "id" not in body and not TIME_OF_DAY.search(day):
            body["totals"] = {}  # A day's row holds totals even if the day had only one call.
        return body

    def _read_cell(self, path: FieldPath, cell: str) -> object:
        if cell.startswith("{"):
            json_records.check_values(cell)
            with suppress(ValueError, RecursionError):
                return json.loads(cell)
        if "oken" in path[-1] or path[-1].endswith("requests"):
            return self._read_count(path[-1], cell)
        return BOOLEAN_WORDS.get(cell.lower(), cell) if path == ("success",) else cell

    def _read_count(self, name: str, cell: str) -> str | int:
        if cell.isascii() and cell.isdigit() and len(cell) < 20:
            return int(cell)
        if whole := WHOLE_NUMBER.fullmatch(cell):
            return whole[1].lstrip("0") or "0"
        if (grouped := GROUPED.fullmatch(cell)) and grouped["mark"] != self.decimal_mark:
            return cell.replace(grouped["mark"], "")
        # A spreadsheet rounds to an exponent, so it is believed only if it shows every digit.
        if (power := EXPONENT.fullmatch(cell)) and len(power[1]) >= int(power[2]):
            return cell
        raise BadInput("expected a whole number from 0 up, written with digits alone", name)
