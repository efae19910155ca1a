"""Alerting a prefix's owners, and rolling back automatically where they have opted in."""

from metrics.models import Alert, Verdict
from registry import access
from registry.access import SYSTEM, Action
from registry.errors import Conflict
from registry.models import Environment, Prefix, Release
from registry.notifications import outbox
from registry.prompts import prefixes
from registry.releasing import rollback


def send_alert(
    kind: Alert.Kind,
    prefix: Prefix,
    subject: str,
    text: str,
    release: Release | None = None,
    **facts: object,
) -> Alert:
    alert = Alert.objects.create(
        kind=kind, prefix=prefix, release=release, subject=subject, text=text
    )
    outbox.announce_event(
        event=f"watch.{kind}",
        prefix=prefix,
        subject=subject,
        text=text,
        users=access.list_holders(Action.MANAGE, prefix),
        data={"alert": alert.pk, "release": release and release.pk, **facts},
    )
    return alert


def handle_worse_release(verdict: Verdict) -> None:
    """Alert and perhaps roll back, if the release is still served. Call this in a transaction."""
    release = verdict.release
    environment = prefixes.lock_environment(SYSTEM, release.environment)
    alerted = Alert.objects.filter(release=release).exists()
    if alerted or release not in (environment.live, environment.canary):
        return
    name = f"Release {release.number} of {release.prefix} in {environment}"
    if obstacle := _explain_no_rollback(release, environment):
        subject, ending = f"{name} reuses less of the cache and costs more", obstacle
    else:
        reason = f"The watch judged release {release.number}. {verdict}"
        restored = rollback.roll_back(actor=SYSTEM, environment=environment, reason=reason)
        subject, ending = f"{name} was worse, and was rolled back", f"{restored.version} is live."
    send_alert(Alert.Kind.WORSE, release.prefix, subject, f"{verdict} {ending}", release)


def _explain_no_rollback(release: Release, environment: Environment) -> str:
    """Return why this release cannot be rolled back automatically, or "" if it can."""
    if not environment.prefix.auto_rollback:
        return "It is still served: automatic rollback is off for this prefix."
    if release.kind == Release.Kind.ROLLBACK:
        return "It is still served: the watch never undoes a rollback."
    if release != environment.latest:
        return "It is still served: a rollback would abort the canary that came after it."
    try:
        pins = rollback.plan_rollback(environment).takes_back.values()
    except Conflict as refusal:
        return f"It is still served: {refusal}"
    return f"It is still served: a rollback would take back {', '.join(pins)}." if pins else ""
