"""Telling a prefix's owners that an agent still asks for it with a token that has expired."""

from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet
from django.utils.module_loading import import_string

from registry import access, audit, clock
from registry.access import SYSTEM, Action, Actor
from registry.models import AuditEntry, Prefix, Token

ACTION = "token.expired"
# The overview shows an alert for this long, so it stays there until the token is replaced.
REPEAT_AFTER = timedelta(days=2)


def report_expired_fetch(token: Token, name: str = "", digest: str = "") -> bool:
    """Alert the owners of the prefix with this name or version id, unless they were just told.

    Return False, and alert nobody, if the token could not fetch that prefix even if it were valid.
    """
    if not (name + digest).isprintable():
        return False
    rows = access.list_prefixes(Actor(token.user, token), Action.FETCH)
    rows = rows.filter(versions__digest=digest) if digest else rows.filter(name=name)
    alerted = Exists(_list_alerts(token).filter(prefix=OuterRef("pk")))
    found = rows.order_by().values_list("pk", alerted)
    for pk, is_alerted in found:
        if not is_alerted:
            _alert_owners(token, Prefix.objects.get(pk=pk))
    return bool(found)


def _list_alerts(token: Token) -> QuerySet[AuditEntry]:
    """The audit log is never pruned, so it is the record of who has been told."""
    return AuditEntry.objects.filter(
        action=ACTION, created_at__gte=clock.now() - REPEAT_AFTER, data__token=token.pk
    )


@transaction.atomic
def _alert_owners(token: Token, prefix: Prefix) -> None:
    # Every process of a fleet meets the expiry at the same moment, and only one may alert.
    Token.objects.select_for_update(no_key=True).get(pk=token.pk)
    if _list_alerts(token).filter(prefix=prefix).exists():
        return
    facts = {"token": token.pk, "user": token.user.username, "expires_at": token.expires_at}
    summary = f"refused {prefix} to {token.user}, whose token {token} has expired"
    audit.record_entry(SYSTEM, ACTION, summary, prefix, **facts)
    label = f" ({token.label})" if token.label else ""
    import_string(settings.ALERT_SENDER)(
        kind="token_expired",
        prefix=prefix,
        subject=f"{token.user} no longer hears of rollbacks of {prefix}: its token has expired",
        text=(
            f"The token {token}{label} expired on {token.expires_at:%Y-%m-%d at %H:%M %Z}, and "
            f"{token.user} still asks for {prefix} with it. An agent keeps serving the copy that "
            "it has, but no release or rollback reaches it, and its usage is not recorded. "
            "Give it a new token. To stop it instead, revoke the expired one."
        ),
        **facts,
    )
