"""The notice that points from a page of calls to the totals that it leaves out."""

from datetime import datetime, timedelta

from metrics.polling import billed
from metrics.polling.overlaps import drop_overlaps
from metrics.rollups.figures import FigureRow
from registry.access import Actor
from registry.models import Prefix

LATEST_DAYS = timedelta(days=31)


def summarize_totals(
    actor: Actor, start: datetime, end: datetime, *, has_calls: bool, prefix: Prefix | None = None
) -> FigureRow | None:
    """Sum up a period's totals. A period with neither calls nor totals gets the latest month's."""
    visible = billed.list_visible_buckets(actor)
    if prefix:
        visible = visible.filter(owner=prefix.pk)
    buckets = visible.filter(start__gte=start, start__lt=end)
    # Beside calls, polls alone are no news.
    if has_calls and not buckets.filter(organisation=None).exists():
        return None
    if not buckets.exists():
        if not (latest := visible.order_by("start").last()):
            return None
        buckets = visible.filter(start__gt=latest.start - LATEST_DAYS)
    return billed.summarize_buckets(drop_overlaps(buckets))
