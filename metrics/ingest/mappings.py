"""Giving a prefix to traffic that names none, by its provider key or else its caller."""

from collections.abc import Iterable

from django.db import transaction
from django.db.models import IntegerField, OuterRef, Subquery
from django.db.models.functions import Coalesce

from metrics import locks
from metrics.accounting.calls import UNATTRIBUTED, Call
from metrics.ingest import dirty
from metrics.models import Event, Mapping
from registry import access, audit, validation
from registry.access import Actor
from registry.models import Prefix


def place(calls: Iterable[Call]) -> None:
    """Set the prefix of those calls that have none, where a mapping gives one."""
    if loose := [call for call in calls if call.prefix_id == UNATTRIBUTED]:
        mapped = {(m.kind, m.value): m.prefix_id for m in Mapping.objects.all()}
        for call in loose:
            by_caller = mapped.get((Mapping.Kind.CALLER, call.caller), UNATTRIBUTED)
            call.prefix_id = mapped.get((Mapping.Kind.KEY, call.key), by_caller)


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
    mappings = Mapping.objects.all()
    sources = {UNATTRIBUTED, *earlier, *mappings.values_list("prefix", flat=True)}
    events = Event.objects.filter(
        prefix_id__in=sources, named_id=UNATTRIBUTED, **{changed.kind: changed.value}
    )
    touched = set(events.values_list("prefix_id", flat=True).distinct())
    by_key = mappings.filter(kind=Mapping.Kind.KEY, value=OuterRef("key"))
    by_caller = mappings.filter(kind=Mapping.Kind.CALLER, value=OuterRef("caller"))
    choices = (Subquery(each.values("prefix")) for each in (by_key, by_caller))
    events.update(prefix_id=Coalesce(*choices, UNATTRIBUTED, output_field=IntegerField()))
    # Whole prefixes, since a call that moves changes how later ones are judged.
    touched |= set(events.values_list("prefix_id", flat=True).distinct())
    dirty.mark(dirty.everything(touched))
