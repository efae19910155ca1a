from typing import Any, Literal

from msgspec import Struct

from prefixledger.cache.prompt import Prompt
from prefixledger.documents.blocks import Block, Location

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")


class Violation(Struct, frozen=True):
    """What a rule reports. `position` is a block of the prompt, one past them for the tail."""

    rule: str
    severity: Severity
    reason: str
    remedy: str
    position: int | None = None
    offset: int = 0
    subject: str = ""  # What it is about, such as a variable, whatever edits do to its place.
    setting: str = "model"  # Its place, if it has no position.


class Finding(Struct, frozen=True):
    rule: str
    severity: Severity
    reason: str
    remedy: str
    subject: str
    location: Location
    block: Block | None = None
    offset: int = 0
    twins_ahead: int = 0  # Earlier blocks with the same text, which a search of the file must skip.

    @classmethod
    def of(cls, fault: Violation, prompt: Prompt) -> "Finding":
        what = fault.rule, fault.severity, fault.reason, fault.remedy, fault.subject
        if fault.position is None or not (block := (*prompt.blocks, prompt.tail)[fault.position]):
            return cls(*what, Location("params", 0, fault.setting, path=f"$.{fault.setting}"))
        ahead = prompt.blocks[: fault.position]
        location = block.locate(fault.offset, sum(earlier.tokens for earlier in ahead))
        twins = sum(earlier.text == block.text for earlier in ahead)
        return cls(*what, location, block, fault.offset, twins)

    @property
    def message(self) -> str:
        return f"{self.reason} {self.remedy}"

    def as_json(self) -> dict[str, Any]:
        return {
            "rule": self.rule,
            "severity": self.severity,
            "location": self.location.as_json(),
            "message": self.message,
            "remedy": self.remedy,
        }
