"""The callers and keys that usage has named, and how much of it a mapping matches."""

from difflib import get_close_matches
from typing import NamedTuple

from django.db.models import Q, QuerySet, Sum
from django.template.defaultfilters import pluralize

from metrics.events import retention
from metrics.events.calls import BATCH_WORD, UNATTRIBUTED
from metrics.models import Bucket, Event, Labels, Mapping, Rollup
from metrics.periods import start_of
from registry import access
from registry.access import Actor

MAX_NAMES = 1000
MAX_SUGGESTIONS = 5


class SeenName(NamedTuple):
    kind: str
    value: str
    calls: int | None
    """A caller's calls that have no prefix. Those of keys and of totals are not counted."""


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
    keys, callers = _list_mapped("key"), _list_mapped("caller")
    # Rollups and labels are few, however many events there are.
    unsealed = start_of(retention.get_cutoff_quarter(purged=True))
    days = Rollup.objects.days().filter(prefix=None, start__gte=unsealed)
    days = days.exclude(caller__in=callers)
    counts = dict(days.values_list("caller").annotate(Sum("requests")))
    labels = Labels.objects.filter(caller__in=days.values("caller"), model__in=days.values("model"))
    calls: dict[tuple[str, str], int | None] = {
        ("key", key): None
        for key in labels.exclude(key__in=keys).values_list("key", flat=True).distinct()
    }
    buckets = Bucket.objects.filter(prefix=None).exclude(
        Q(key__in=keys) | Q(workspace__in=keys) | Q(caller__in=callers)
    )
    for caller, key, workspace in buckets.values_list("caller", "key", "workspace").distinct():
        calls |= dict.fromkeys([("caller", caller), ("key", key), ("key", workspace)])
    calls |= {("caller", caller): count for caller, count in counts.items()}
    names = [SeenName(kind, value, count) for (kind, value), count in calls.items() if value]
    return sorted(names, key=lambda name: (-(name.calls or 0), name.kind, name.value))


def count_matches(actor: Actor, mapping: Mapping) -> MappingMatches:
    """Count the stored usage that a mapping gives to its prefix, and say so in a sentence."""
    keys = _list_mapped("key")
    events = Event.objects.filter(
        Q(extra=False) | Q(media__contains=BATCH_WORD),
        prefix_id=mapping.prefix_id,
        named_prefix_id=UNATTRIBUTED,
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
