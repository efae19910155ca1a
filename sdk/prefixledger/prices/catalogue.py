"""The price lists of genai-prices, in a form that loads in milliseconds.

Importing that library takes longer than a whole `prefixledger diff` may. So its data is compiled
once and kept beside this module's bytecode, until either the data or the compiler changes.
"""

import os
import re
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import msgspec

Steps = list[tuple[int, Decimal]]
"""One rate by input size: (the size that a call must exceed, the rate), from the base up."""

_regex = cache(re.compile)  # One seller has more patterns than the cache in `re` holds.


class Card(msgspec.Struct, array_like=True):
    """Some rates, by the names in `Rates` and `Event.media`, and when they apply."""

    steps: dict[str, Steps]
    since: date = date.min
    hours: tuple[time, time] | None = None

    def applies(self, at: datetime) -> bool:
        if self.hours is None:
            return at.date() >= self.since
        start, end = self.hours
        now = at.timetz()
        return start <= now < end if start <= end else not end <= now < start


class Listing(msgspec.Struct, array_like=True):
    """One model at one seller. Of several cards that apply, the first wins."""

    name: str
    pattern: str
    standard: list[Card]
    tariffs: dict[str, list[Card]]


class Seller(msgspec.Struct, array_like=True):
    name: str
    name_pattern: str
    model_pattern: str
    resells: list[str]
    encoded_listings: msgspec.Raw

    def listing(self, model: str) -> Listing | None:
        return next(
            (each for each in _listings(self.name) if _regex(each.pattern).match(model)), None
        )


@cache
def _listings(seller: str) -> list[Listing]:
    return msgspec.json.decode(sellers()[seller].encoded_listings, type=list[Listing])


@cache
def sellers() -> dict[str, Seller]:
    path = _compiled_path()
    try:
        compiled = path.read_bytes()
    except OSError:
        from prefixledger.prices.compiler import compile_sellers

        compiled = msgspec.json.encode(compile_sellers())
        with suppress(OSError):  # A read-only installation is only slower.
            path.parent.mkdir(exist_ok=True)
            draft = path.with_suffix(f".{os.urandom(8).hex()}")
            draft.write_bytes(compiled)
            draft.replace(path)
    return msgspec.json.decode(compiled, type=dict[str, Seller])


def _compiled_path() -> Path:
    here = Path(__file__)
    library = find_spec("genai_prices")
    assert library is not None
    sources = [Path(str(library.origin)).with_name("data.py"), here, here.with_name("compiler.py")]
    stamp = "-".join(f"{source.stat().st_mtime_ns:x}" for source in sources)
    return here.with_name("__pycache__") / f"sellers.{stamp}.json"
