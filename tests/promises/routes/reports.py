from metrics.ingest import inbox, pipeline
from metrics.models import Alert
from metrics.reports import editions
from metrics.reports.weeks import Week
from metrics.watch import alerts
from prefixledger.usage import Event
from tests.support.matrix import ADMINS, PEOPLE, SECRET, VIEWERS, Call

WEEK = "2026-W10"
REPORT = f"GET /api/v1/reports/weekly/{WEEK}"


def prepare(cast):
    week = Week.parse(WEEK)
    event = Event(SECRET, week.start.timestamp(), uncached=9, prefix="support")
    inbox.accept(actor=cast.agent.actor, events=[(1, event)])
    pipeline.drain()
    editions.send(week)
    alerts.send(Alert.Kind.DROP, cast.prefix, SECRET, SECRET)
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
