"""The callers and keys that usage has named, and how much of it a mapping matches."""

from collections import Counter
from difflib import get_close_matches
from typing import NamedTuple

from django.db.models import Count, Q, QuerySet
from django.template.defaultfilters import pluralize

from metrics.events.calls import UNATTRIBUTED
from metrics.models import Bucket, Event, Mapping
from registry import access
from registry.access import Actor

MAX_NAMES = 1000
MAX_SUGGESTIONS = 5


class SeenName(NamedTuple):
    kind: str
    value: str
    calls: int
    """Its calls that have no prefix. It is 0 for a name that only rows of totals have."""


class MappingMatches(NamedTuple):
    matched_calls: int
    matched_buckets: int
    """The rows of totals, whether polled or sent."""
    suggestions: list[str]
    """If nothing matched, the closest names of the same kind that were seen."""
    message: str


def list_seen_names(actor: Actor) -> list[SeenName]:
    """List the names on usage that has no prefix yet, the one with the most calls first."""
    access.require_admin(actor, "list the names of unattributed traffic")
    calls: Counter[tuple[str, str]] = Counter()
    events = Event.objects.filter(prefix_id=UNATTRIBUTED, extra=False)
    for caller, key, count in events.values_list("labels__caller", "labels__key").annotate(
        Count("time")
    ):
        calls.update({("caller", caller): count, ("key", key): count})
    keys, callers = _list_mapped("key"), _list_mapped("caller")
    buckets = Bucket.objects.filter(prefix=None).exclude(
        Q(key__in=keys) | Q(workspace__in=keys) | Q(caller__in=callers)
    )
    for caller, key, workspace in buckets.values_list("caller", "key", "workspace").distinct():
        calls.update({("caller", caller): 0, ("key", key): 0, ("key", workspace): 0})
    names = [SeenName(kind, value, count) for (kind, value), count in calls.items() if value]
    return sorted(names, key=lambda name: (-name.calls, name))


def count_matches(actor: Actor, mapping: Mapping) -> MappingMatches:
    """Count the stored usage that a mapping gives to its prefix, and say so in a sentence."""
    keys = _list_mapped("key")
    events = Event.objects.filter(
        prefix_id=mapping.prefix_id,
        named_prefix_id=UNATTRIBUTED,
        extra=False,
        **{f"labels__{mapping.kind}": mapping.value},
    )
    # A key wins over a workspace, and both win over a caller.
    if mapping.kind == Mapping.Kind.CALLER:
        events = events.exclude(labels__key__in=keys)
        totals = Q(caller=mapping.value) & ~Q(key__in=keys) & ~Q(workspace__in=keys)
    else:
        totals = Q(key=mapping.value) | (Q(workspace=mapping.value) & ~Q(key__in=keys))
    calls, buckets = events.count(), Bucket.objects.filter(totals, prefix=None).count()
    if calls or buckets:
        rows = f" and {buckets:,} row{pluralize(buckets)} of totals" if buckets else ""
        matched = f"It matched {calls:,} call{pluralize(calls)}{rows}."
        return MappingMatches(
            calls, buckets, [], f"Mapped {mapping} to {mapping.prefix}. {matched}"
        )
    seen = list_seen_names(actor)
    suggestions = _find_closest(mapping, seen)
    message = (
        f"The mapping of {mapping} is saved, but it matched no calls. "
        "It applies only to calls that name no prefix or version."
    )
    if other := next((name for name in seen if name.value == mapping.value), None):
        message += f" That name was seen as a {other.kind}."
    elif suggestions:
        message += f" Names that were seen on such calls: {', '.join(suggestions)}."
    return MappingMatches(0, 0, suggestions, message)


def _list_mapped(kind: str) -> QuerySet:
    return Mapping.objects.filter(kind=kind).values("value")


def _find_closest(mapping: Mapping, seen: list[SeenName]) -> list[str]:
    values = [name.value for name in seen if name.kind == mapping.kind][:MAX_NAMES]
    by_lower = {value.lower(): value for value in values}
    close = get_close_matches(mapping.value.lower(), by_lower, MAX_SUGGESTIONS)
    return list(dict.fromkeys([*(by_lower[each] for each in close), *values]))[:MAX_SUGGESTIONS]
