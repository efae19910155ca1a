from metrics.models import Alert
from metrics.receiving import inbox
from metrics.reports import revisions
from metrics.reports.weeks import Week
from metrics.rollups import pipeline
from metrics.watch import alerts
from prefixledger.providers.usage import UsageEvent
from tests.support.matrix import ADMINS, PEOPLE, SECRET, VIEWERS, Call

WEEK = "2026-W10"
REPORT = f"GET /api/v1/reports/weekly/{WEEK}"


def prepare(cast):
    week = Week.parse(WEEK)
    event = UsageEvent(SECRET, week.start.timestamp(), uncached=9, prefix="support")
    inbox.accept_batch(actor=cast.agent.actor, events=[(1, event)])
    pipeline.process_all()
    revisions.send_week(week)
    alerts.send_alert(Alert.Kind.DROP, cast.prefix, SECRET, SECRET)
    return {}


CALLS = [
    *(Call(f"{REPORT}{ending}", PEOPLE) for ending in ("", ".csv", ".md", ".html")),
    Call(f"{REPORT}?prefix=support", VIEWERS),
    Call(f"{REPORT}?team=platform", VIEWERS),
    Call(f"{REPORT}?revision=1", ADMINS),
    Call(f"{REPORT}?team=platform&revision=1", VIEWERS),
    Call("GET /api/v1/prefixes/support/verdicts", VIEWERS),
    Call("GET /api/v1/alerts", PEOPLE),
]
