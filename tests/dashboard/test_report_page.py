"""The page of a large report, which is read from a stored copy."""

from datetime import timedelta

import pytest

from metrics.models import ReportSnapshot
from metrics.reports import revisions, snapshots, weekly
from metrics.reports.weeks import Week
from registry import clock, jobs
from registry.models import Grant
from tests.metrics.reports.test_weekly import STABLE, warm
from tests.support.feed import event, minute

pytestmark = pytest.mark.slow

PAGE = "/admin/reports/2026-W52/"


@pytest.fixture
def version(feed, monkeypatch):
    monkeypatch.setattr(snapshots, "MAX_LIVE_RELEASES", 0)
    version = feed.release(0, STABLE).version
    feed.send(*warm(version, 0, 10))
    return version


def read(client, query=""):
    """The calls that the page shows, and whether it says that they are from an earlier time."""
    page = client.get(PAGE + query)
    return page.context["report"].requests.value, "These figures are as of" in page.text


def test_a_small_report_is_always_current(cast, feed, version, signed_in, monkeypatch):
    monkeypatch.undo()
    client = signed_in(cast.admin)
    assert read(client) == (10, False)
    feed.send(event(20, version))
    assert read(client) == (11, False)


def test_a_stored_copy_gives_its_time_and_is_updated_on_request(cast, feed, version, signed_in):
    client = signed_in(cast.admin)
    built = client.get(PAGE).context
    stored = client.get(PAGE).context
    assert (built["as_of"], stored["as_of"]) == (None, ReportSnapshot.objects.get().built_at)
    assert [table for table, _ in stored["sections"]] == [table for table, _ in built["sections"]]
    feed.send(event(20, version))
    assert [read(client, q) for q in ("", "?fresh=1", "")] == [(10, True), (11, False), (11, True)]


@pytest.mark.parametrize("query", ["", "?team=platform", "?prefix=support"])
def test_viewing_an_old_copy_has_a_worker_replace_it(
    cast, feed, version, signed_in, monkeypatch, query
):
    client = signed_in(cast.viewer)
    read(client, query)
    feed.send(event(20, version))
    monkeypatch.setattr(jobs, "enqueue_task", lambda task, *args: task(*args))
    with clock.freeze_time(clock.now() + timedelta(minutes=2)):
        assert [read(client, query), read(client, query)] == [(10, True), (11, True)]


@pytest.mark.parametrize(
    "prepare", [snapshots.refresh_latest_snapshots, lambda: revisions.send_week(Week.parse("last"))]
)
def test_the_first_reader_builds_nothing_after_a_sweep(
    cast, version, signed_in, monkeypatch, prepare
):
    with clock.freeze_time(minute(8 * 1440)):
        prepare()
    monkeypatch.setattr(weekly, "build_report", None)
    assert read(signed_in(cast.admin)) == (10, True)


def test_a_copy_never_shows_what_its_reader_may_no_longer_see(cast, feed, version, signed_in):
    cast.add_prefix("payroll")
    feed.send(event(0, prefix="payroll"), event(1))
    revisions.send_week(Week.parse("2026-W52"))
    viewer = signed_in(cast.viewer)
    assert (read(signed_in(cast.admin))[0], read(viewer)[0]) == (12, 11)
    Grant.objects.filter(prefix__name="payroll").delete()
    assert (read(viewer)[0], read(viewer, "?team=platform")[0]) == (10, 10)
