"""The vocabulary in which tests/promises/routes/ says who may call what."""

from dataclasses import dataclass, field

ADMINS = frozenset({"admin"})
OWNERS = ADMINS | {"owner"}
EDITORS = OWNERS | {"editor", "section_owner"}
VIEWERS = EDITORS | {"viewer"}
PEOPLE = VIEWERS | {"outsider", "scoped_admin"}
AGENT = frozenset({"agent"})
AGENTS = AGENT | {"other_agent"}
EVERYONE = PEOPLE | AGENTS | {"anonymous", "deactivated"}
NOBODY = frozenset()

# It is in the text, messages and reasons of `support`, and must never reach anyone but these.
SECRET = "classified"
READERS = VIEWERS | AGENT


@dataclass(frozen=True)
class Call:
    """A request that succeeds for `allowed`, and is refused and writes nothing for all the rest.

    `{name}` in the line or the data is filled from the scene. A form's POST counts as a success
    if it adds to the audit log; one that is not meant to says `writes=False`.
    """

    line: str
    allowed: frozenset
    data: object = None
    writes: bool = True
    headers: dict = field(default_factory=dict)
