"""The gate's checks. They live in `metrics`, so settings.GATE_CHECKS lists them by dotted path.

Each is `check(change: Change, live: Version | None) -> Assessment`, and the change may be unsaved.
"""

from dataclasses import asdict, dataclass, field
from typing import Any

from django.conf import settings
from django.utils.module_loading import import_string

from registry.models import Change


@dataclass(frozen=True)
class CheckResult:
    name: str
    message: str
    blocks: bool = False
    severity: str = "note"
    location: dict[str, Any] | None = None


@dataclass(frozen=True)
class Assessment:
    checks: list[CheckResult] = field(default_factory=list)
    forecast: dict[str, Any] | None = None


def run_checks(change: Change) -> None:
    """Set the change's `checks` and `forecast` against the live version, without saving."""
    live = change.environment.live_version
    results = [import_string(path)(change, live) for path in settings.GATE_CHECKS]
    change.checks = _escape_nuls([asdict(check) for result in results for check in result.checks])
    change.forecast = _escape_nuls(next((each.forecast for each in results if each.forecast), None))


def _escape_nuls(value: Any) -> Any:
    """A finding can quote a NUL character from a document, and jsonb cannot store one."""
    match value:
        case str():
            return value.replace("\0", "\\x00")
        case list():
            return [_escape_nuls(each) for each in value]
        case dict():
            return {key: _escape_nuls(each) for key, each in value.items()}
    return value
