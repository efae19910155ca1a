"""The CSV files that providers' consoles export, in which each row holds the totals of a period."""

from collections.abc import Collection
from typing import NamedTuple

from prefixledger.errors import BadInput
from prefixledger.providers.usage.streams import ResponseBody


class ConsoleExport(NamedTuple):
    """Columns go by their normalised names. One with an empty path repeats what others say."""

    provider: str
    marks: set[str]
    columns: dict[str, tuple[str, ...]]

    def complete_row(self, body: ResponseBody, load_id: str) -> ResponseBody | None:
        """Return the row as a record of totals, or None for a period with no usage."""
        if "usage" not in body:
            return None
        if "model" not in body:
            raise BadInput("missing; export the usage again, grouped by model", "model")
        totals = body.get("totals", {}) | {"export": load_id}
        return {"provider": self.provider} | body | {"totals": totals}


WRITES = ("usage", "cache_creation")
EXPORTS = (
    ConsoleExport(
        "anthropic",
        marks={"inputtokensnocache"},
        columns={
            "dateutc": ("time",),
            "modelversion": ("model",),
            "apikey": ("key",),
            "workspace": ("totals", "workspace"),
            "type": ("service_tier",),
            "contextwindow": ("totals", "context_window"),
            "inputtokensnocache": ("usage", "input_tokens"),
            "inputtokenscacheread": ("usage", "cache_read_input_tokens"),
            "inputtokenscachewrite": ("usage", "cache_creation_input_tokens"),
            "inputtokenscachewrite5m": (*WRITES, "ephemeral_5m_input_tokens"),
            "inputtokenscachewrite1h": (*WRITES, "ephemeral_1h_input_tokens"),
            "websearchcount": ("usage", "server_tool_use", "web_search_requests"),
        },
    ),
    ConsoleExport(
        "openai",
        marks={"nummodelrequests", "starttime"},
        columns={
            "starttime": ("time",),
            "endtime": ("totals", "end"),
            "apikeyid": ("key",),
            "projectid": ("totals", "workspace"),
            "inputtokens": ("usage", "prompt_tokens"),
            "inputcachedtokens": ("usage", "cached_tokens"),
            "inputcachewritetokens": ("usage", "cache_write_tokens"),
            "inputcachewrite30mtokens": (*WRITES, "ephemeral_30m_input_tokens"),
            "inputcachewrite12htokens": (*WRITES, "ephemeral_12h_input_tokens"),
            "completionwindow": ("background_options", "completion_window"),
            "inputuncachedtokens": (),
            **{f"inputcached{kind}tokens": () for kind in ("text", "audio", "image")},
        },
    ),
)


def find_export(names: Collection[str]) -> ConsoleExport | None:
    return next((export for export in EXPORTS if export.marks <= set(names)), None)
