"""Token counts from providers' responses, streams, traces and log files."""

from prefixledger.usage.event import Event, Parsed

__all__ = ["Event", "Parsed"]
