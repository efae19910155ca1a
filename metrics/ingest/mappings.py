"""Giving a prefix to traffic that names none, by its provider key or else its caller."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from django.db import transaction

from metrics import locks
from metrics.accounting.calls import UNATTRIBUTED, Call
from metrics.ingest import dirty
from metrics.models import Event, Labels, Mapping
from registry import access, audit, validation
from registry.access import Actor
from registry.models import Prefix


def place(calls: Iterable[Call]) -> None:
    """Set the prefix of those calls that have none, where a mapping gives one."""
    if loose := [call for call in calls if call.prefix_id == UNATTRIBUTED]:
        prefix_of = _rule()
        for call in loose:
            call.prefix_id = prefix_of(call)


def _rule() -> Callable[[Call | Labels], int]:
    mapped = {(m.kind, m.value): m.prefix_id for m in Mapping.objects.all()}

    def prefix_of(sent: Call | Labels) -> int:
        by_caller = mapped.get((Mapping.Kind.CALLER, sent.caller), UNATTRIBUTED)
        return mapped.get((Mapping.Kind.KEY, sent.key), by_caller)

    return prefix_of


@transaction.atomic
def set_mapping(*, actor: Actor, kind: str, value: str, prefix: Prefix) -> Mapping:
    access.require_admin(actor, "map traffic to a prefix")
    mapping = Mapping(kind=kind, value=value, prefix=prefix)
    validation.check(mapping)
    locks.pause()
    replaced = Mapping.objects.filter(kind=kind, value=value)
    earlier = list(replaced.values_list("prefix", flat=True))
    replaced.delete()
    mapping.save()
    audit.record(actor, "mapping.set", f"mapped {mapping} to {prefix}", prefix, **{kind: value})
    _place_stored(mapping, earlier)
    return mapping


@transaction.atomic
def remove_mapping(*, actor: Actor, mapping: Mapping) -> None:
    access.require_admin(actor, "remove a mapping")
    locks.pause()
    audit.record(actor, "mapping.removed", f"removed the mapping of {mapping}", mapping.prefix)
    mapping.delete()
    _place_stored(mapping, [mapping.prefix_id])


def _place_stored(changed: Mapping, earlier: list[int]) -> None:
    sources = {UNATTRIBUTED, *earlier, *Mapping.objects.values_list("prefix", flat=True)}
    loose = Event.objects.filter(prefix_id__in=sources, named_id=UNATTRIBUTED)
    prefix_of, targets, touched = _rule(), defaultdict(list), set()
    for labels in Labels.objects.filter(**{changed.kind: changed.value}):
        targets[prefix_of(labels)].append(labels.pk)
    for prefix, ids in targets.items():
        moving = loose.filter(labels__in=ids).exclude(prefix_id=prefix)
        if left := set(moving.values_list("prefix_id", flat=True).distinct()):
            moving.update(prefix_id=prefix)
            touched |= {prefix, *left}
    # Whole prefixes, since a call that moves changes how later ones are judged.
    dirty.mark(dirty.everything(touched))
