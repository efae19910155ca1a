"""Assigning a prefix to calls that name none, by their provider key or else their caller."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from django.db import transaction

from metrics import locks
from metrics.events import pending_calls, pending_rebuilds
from metrics.events.calls import UNATTRIBUTED, Call
from metrics.models import Event, Labels, Mapping
from registry import access, audit, validation
from registry.access import Actor
from registry.models import Prefix


def apply_mappings(calls: Iterable[Call]) -> None:
    """Set the prefix of those calls that have none, where a mapping gives one."""
    if unattributed := [call for call in calls if call.prefix_id == UNATTRIBUTED]:
        find_prefix = _load_mapping_rule()
        for call in unattributed:
            call.prefix_id = find_prefix(call)


def _load_mapping_rule() -> Callable[[Call | Labels], int]:
    mapped = {(m.kind, m.value): m.prefix_id for m in Mapping.objects.all()}

    def find_prefix(labels: Call | Labels) -> int:
        by_caller = mapped.get((Mapping.Kind.CALLER, labels.caller), UNATTRIBUTED)
        return mapped.get((Mapping.Kind.KEY, labels.key), by_caller)

    return find_prefix


@transaction.atomic
def set_mapping(*, actor: Actor, kind: str, value: str, prefix: Prefix) -> Mapping:
    access.require_admin(actor, "map traffic to a prefix")
    mapping = Mapping(kind=kind, value=value, prefix=prefix)
    validation.check_row(mapping)
    locks.pause_pipeline()
    replaced = Mapping.objects.filter(kind=kind, value=value)
    earlier = list(replaced.values_list("prefix", flat=True))
    replaced.delete()
    mapping.save()
    audit.record_entry(
        actor, "mapping.set", f"mapped {mapping} to {prefix}", prefix, **{kind: value}
    )
    _remap_stored_events(mapping, earlier)
    return mapping


@transaction.atomic
def remove_mapping(*, actor: Actor, mapping: Mapping) -> None:
    access.require_admin(actor, "remove a mapping")
    locks.pause_pipeline()
    audit.record_entry(
        actor, "mapping.removed", f"removed the mapping of {mapping}", mapping.prefix
    )
    mapping.delete()
    _remap_stored_events(mapping, [mapping.prefix_id])


def _remap_stored_events(changed: Mapping, earlier: list[int]) -> None:
    sources = {UNATTRIBUTED, *earlier, *Mapping.objects.values_list("prefix", flat=True)}
    unattributed = Event.objects.filter(prefix_id__in=sources, named_prefix_id=UNATTRIBUTED)
    find_prefix, targets, touched = _load_mapping_rule(), defaultdict(list), set()
    for labels in Labels.objects.filter(**{changed.kind: changed.value}):
        targets[find_prefix(labels)].append(labels.pk)
    for prefix, ids in targets.items():
        moving = unattributed.filter(labels__in=ids).exclude(prefix_id=prefix)
        if left := set(moving.values_list("prefix_id", flat=True).distinct()):
            moving.update(prefix_id=prefix)
            touched |= {prefix, *left}
    # Rebuild whole prefixes, because a call that moves changes the miss causes of later ones.
    pending_calls.convert_to_rebuilds(touched)
    pending_rebuilds.queue_prefixes(touched)
