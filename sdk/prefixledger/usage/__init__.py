"""Token counts from providers' responses, streams, traces and log files."""

from prefixledger.usage.calls import parse
from prefixledger.usage.event import Event, Parsed
from prefixledger.usage.responses import counts_of, counts_only
from prefixledger.usage.shapes import Counts

__all__ = ["Counts", "Event", "Parsed", "counts_of", "counts_only", "parse"]
