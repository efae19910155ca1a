"""What lint rules report."""

from typing import Any, Literal

from msgspec import Struct, structs

from prefixledger.cache.prompt import Prompt
from prefixledger.documents.blocks import Block, Location

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")


class Violation(Struct, frozen=True):
    """What a rule reports. `position` indexes the prompt's blocks, followed by the tail."""

    rule: str
    severity: Severity
    reason: str
    remedy: str
    position: int | None = None
    offset: int = 0
    subject: str = ""  # What it is about, such as a variable. This stays the same across edits.
    setting: str = "model"  # The setting that it points at, if it has no position.

    @property
    def message(self) -> str:
        return f"{self.reason} {self.remedy}"


class Finding(Violation, frozen=True, kw_only=True):
    """A violation with its location in the prompt."""

    location: Location
    block: Block | None = None
    duplicates_ahead: int = 0  # Earlier blocks with the same text, which a file search must skip.

    @classmethod
    def from_violation(cls, violation: Violation, prompt: Prompt) -> "Finding":
        fields, position, name = structs.asdict(violation), violation.position, violation.setting
        if position is None or not (block := (*prompt.blocks, prompt.tail)[position]):
            return cls(**fields, location=Location("params", 0, name, path=f"$.{name}"))
        ahead = prompt.blocks[:position]
        location = block.locate(violation.offset, sum(earlier.tokens for earlier in ahead))
        duplicates = sum(earlier.text == block.text for earlier in ahead)
        return cls(**fields, location=location, block=block, duplicates_ahead=duplicates)

    def as_json(self) -> dict[str, Any]:
        return {
            "rule": self.rule,
            "severity": self.severity,
            "location": self.location.as_json(),
            "message": self.message,
            "remedy": self.remedy,
        }
