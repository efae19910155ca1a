"""Fetching each organisation's billed usage. A failed poll is rescheduled, with no sleeping."""

import logging
import os
import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple
from urllib.parse import urlencode

import msgspec
import urllib3
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import transaction
from django.utils import timezone

from metrics import periods
from metrics.models import Bucket, Organisation
from metrics.polling.providers import PROVIDERS, BilledHour, BilledPage

logger = logging.getLogger(__name__)

HOUR = timedelta(hours=1)
INTERVAL = timedelta(minutes=10)
FIRST_LOOKBACK = timedelta(days=30)
REREAD = timedelta(hours=24)
"""Providers keep adding to a bucket after its hour has ended."""
MAX_PAGES = 1000
MAX_PAGE_BYTES = 64 * 2**20
ENTRY = re.compile(rf"({'|'.join(PROVIDERS)}):([A-Za-z_]\w{{0,63}})(?:@(https?://\S+))?")


class PollTarget(NamedTuple):
    provider: str
    key_variable: str
    url: str | None


class PollFailed(Exception):
    """Admins see its message, so it must never quote a response, which might echo the key."""

    def __init__(self, message: str, wait: float = 0) -> None:
        super().__init__(message)
        self.wait = wait


def read_poll_targets() -> list[PollTarget]:
    entries = [ENTRY.fullmatch(entry) for entry in settings.POLL.replace(",", " ").split()]
    if None in entries:
        raise ImproperlyConfigured(
            "PREFIXLEDGER_POLL must list entries such as anthropic:ANTHROPIC_ADMIN_KEY or "
            "openai:OPENAI_ADMIN_KEY, each naming the variable that holds a key, not the key."
        )
    return [PollTarget(*entry.groups()) for entry in entries if entry]


def poll_due_organisations() -> None:
    for target in read_poll_targets():
        organisation, _ = Organisation.objects.get_or_create(
            provider=target.provider, key_variable=target.key_variable
        )
        now = timezone.now()
        due = Organisation.objects.filter(pk=organisation.pk, due_at__lte=now)
        if due.update(due_at=now + INTERVAL):
            _poll_organisation(target, organisation)


def _poll_organisation(target: PollTarget, organisation: Organisation) -> None:
    now, state = timezone.now(), Organisation.objects.filter(pk=organisation.pk)
    since = organisation.read_until - REREAD if organisation.read_until else now - FIRST_LOOKBACK
    seen: set[datetime] = set()
    try:
        for hours in _fetch_pages(target, periods.floor_time(since, HOUR.seconds)):
            _store_page(organisation, hours, seen)
    except PollFailed as error:
        logger.warning("Could not poll %s: %s", organisation, error)
        back_off = min(60 * 2 ** min(organisation.failures, 6), HOUR.seconds)
        due_at = timezone.now() + timedelta(seconds=max(back_off, error.wait))
        state.update(due_at=due_at, failures=organisation.failures + 1, error=str(error))
    else:
        state.update(polled_at=now, failures=0, error="")


@transaction.atomic
def _store_page(organisation: Organisation, hours: list[BilledHour], seen: set[datetime]) -> None:
    """Store a page together with `read_until`, so a long catch-up resumes where it stopped."""
    organisation = Organisation.objects.select_for_update().get(pk=organisation.pk)
    try:
        starts = {hour.start for hour in hours}
        buckets = [bucket for hour in hours for bucket in hour.list_buckets(organisation)]
    except ValueError as error:
        raise PollFailed(f"The answer makes no sense: {error}") from None
    # An hour's groups may run over from one page to the next.
    Bucket.objects.filter(organisation=organisation, start__in=starts - seen).delete()
    seen |= starts
    Bucket.objects.bulk_create(buckets, batch_size=1000)
    if starts:
        newest = min(max(starts) + HOUR, timezone.now())
        organisation.read_until = max(newest, organisation.read_until or newest)
        organisation.save(update_fields=["read_until"])


def _fetch_pages(target: PollTarget, since: datetime) -> Iterator[list[BilledHour]]:
    provider = PROVIDERS[target.provider]
    key = os.environ.get(target.key_variable, "").strip()
    if not re.fullmatch(r"[!-~]+", key):
        raise PollFailed(f"The worker's environment has no key in {target.key_variable}.")
    url = (target.url or provider.url).rstrip("/") + provider.path
    query, cursors = provider.query(since), set[str]()
    while True:
        page = _fetch_page(f"{url}?{urlencode(query, doseq=True)}", provider.headers(key))
        yield page.data
        if not page.has_more:
            return
        if not page.next_page or page.next_page in cursors or len(cursors) >= MAX_PAGES:
            raise PollFailed("The answer promises more pages, but they do not lead to an end.")
        cursors.add(page.next_page)
        query["page"] = page.next_page


def _fetch_page(url: str, headers: dict[str, str]) -> BilledPage:
    try:
        # Without retries urllib3 follows no redirect, so the key goes to this address only.
        with urllib3.request(
            "GET", url, headers=headers, retries=False, timeout=30, preload_content=False
        ) as response:
            body = response.read(MAX_PAGE_BYTES)
    except urllib3.exceptions.HTTPError as error:
        raise PollFailed(f"No answer ({type(error).__name__}).") from None
    if response.status != 200:
        hint = " It needs an admin key." if response.status in (401, 403) else ""
        wait = re.match(r"\d{1,5}", response.headers.get("Retry-After", ""))
        raise PollFailed(f"It answered {response.status}.{hint}", int(wait[0]) if wait else 0)
    try:
        return msgspec.json.decode(body, type=BilledPage)
    except (ValueError, RecursionError) as error:
        raise PollFailed(f"The answer is not a page of usage: {error}") from None
