"""A registry with something on every page, in which every piece of free text holds markup."""

import io
import json
import re
from datetime import date, timedelta
from decimal import Decimal

from dashboard.site import site
from metrics.events import mappings, repricing
from metrics.models import Alert, Organisation
from metrics.receiving import inbox, previews, uploads
from metrics.rollups import pipeline
from metrics.watch import verdicts
from prefixledger.providers.usage import UsageEvent
from registry import clock
from registry.accounts import tokens, users
from registry.models import Backoff, Delivery, RolloutStep
from registry.notifications import destinations
from registry.prompts import fragments, ownership
from registry.releasing import reviews, rollout_jobs, rollouts

MARKUP = '"></script></textarea><img src=x onerror=alert(1)>'
FORMULA = "=HYPERLINK(1)"
# Long lines, since axe-core's time goes by the number of elements.
RULES = "".join(f"Rule {n}: {'be brief and cite the order number; ' * 20}\n" for n in range(12))
POST_ONLY = {"advice_open", "batch_retry", "delivery_retry", "editor_preview"}
POST_ONLY |= {"destination_switch", "destination_test", "upload_discard"}
PAGE_PARTS = {"rollout_progress"}


def document(opening, *more, **keys):
    system = [{"name": "persona", "text": opening}, {"name": "rules", "text": RULES}, *more]
    return {"model": "claude-sonnet-4-6", "system": system, **keys}


def send(cast, version, start, count, **counts):
    """A call a minute from `start` on."""
    labels = {"model": "claude-sonnet-4-6", "uncached": 400, "caller": MARKUP, **counts}
    calls = [
        UsageEvent(time=start.timestamp() + 60 * n, version=version.digest, **labels)
        for n in range(1, count + 1)
    ]
    inbox.accept_batch(actor=cast.admin.actor, events=enumerate(calls), rejected=[(9, MARKUP)])
    pipeline.process_all()


def spoil(cast, prefix, *more, **keys):
    """Two releases with traffic, of which the watch finds the second worse."""
    start, why = clock.now() - timedelta(hours=8), {"prefix": prefix, "reason": MARKUP}
    clocked = document(f"It is {{{{now}}}}. {MARKUP}", *more, variables={"now": "request"}, **keys)
    with clock.freeze_time(start):
        good = cast.release(
            cast.save(document(MARKUP, *more, **keys), prefix, message=MARKUP), **why
        )
    send(cast, good.version, start, 200, read=2200)
    with clock.freeze_time(start := start + timedelta(hours=4)):
        bad = cast.release(cast.save(clocked, prefix, message=FORMULA), **why)
    send(cast, bad.version, start, 40, written=2200)
    send(cast, bad.version, start, 1, model=MARKUP, caller=FORMULA)
    verdicts.judge_due_releases()
    return good, bad


def add_rows(cast, name):
    """One more row of everything that a page lists, but for releases and usage."""
    admin, prefix = {"actor": cast.admin.actor}, cast.prefix
    user = users.create_user(**admin, username=name)
    team = users.save_team(**admin, name=name + MARKUP, members=[user], group=MARKUP)
    grant = ownership.grant_role(**admin, subject=prefix, role="owner", team=team, section=MARKUP)
    token, _ = tokens.issue_token(**admin, user=user, label=MARKUP)
    change = cast.propose(document(name + MARKUP), reason=FORMULA + MARKUP)
    reviews.add_comment(**admin, change=change, comment=MARKUP)
    one = Decimal(1)
    price = repricing.set_price(
        **admin, model=name + MARKUP, since=date(2026, 1, 1), input=one, output=one
    )
    mapping = mappings.set_mapping(**admin, kind="caller", value=name + MARKUP, prefix=prefix)
    destination = destinations.create_destination(
        **admin, name=name + MARKUP, channel="email", address="team@example.com"
    )
    for down in (destination, None):
        Backoff.objects.get_or_create(destination=down, failures=2, error=MARKUP)
    fragments.create_fragment(**admin, name=name, description=MARKUP)
    Alert.objects.create(kind="drop", prefix=prefix, subject=MARKUP, text=MARKUP)
    Organisation.objects.create(provider="openai", key_variable=name, error=MARKUP)
    Delivery.objects.update(error=MARKUP)
    rows = {"account": user, "team": team, "token_revoke": token, "grant_remove": grant}
    calls = json.dumps([{"model": MARKUP, "usage": {"input_tokens": 5}}, {"prefix": MARKUP}])
    upload, preview = (
        previews.preview_upload(
            **admin,
            file=io.BytesIO(calls.encode()),
            name=name + MARKUP,
            time=clock.now() - timedelta(days=days),
        )
        for days in (40, 50)
    )
    uploads.load_preview(**admin, upload=upload, earlier="replace")
    rows |= {"upload_preview": preview, "upload_void": upload, "upload_restore": upload}
    rows |= dict.fromkeys(("batch_void", "batch_restore"), upload.batches.get())
    return rows | {"change": change, "price_remove": price, "mapping_remove": mapping}


def build(cast):
    """The address of every page, by its name."""
    admin = {"actor": cast.admin.actor}
    with clock.freeze_time(clock.now() - timedelta(days=10)):
        legal = fragments.create_fragment(
            **admin, name="legal", owner="platform", description=MARKUP
        )
        ownership.grant_role(**admin, subject=legal, role="viewer", user=cast.editor.user)
        fragments.save_version(**admin, fragment=legal, text=MARKUP, message=MARKUP)
        first = cast.release(document("Hello.")).version
        send(cast, first, clock.now(), 5, read=2200)
    send(cast, first, clock.now() - timedelta(days=7), 5, read=2200)
    tools = [{"name": MARKUP, "description": MARKUP, "input_schema": {"type": "object"}}]
    good, bad = spoil(cast, cast.prefix, {"name": MARKUP, "include": "legal@1"}, tools=tools)
    ownership.update_subject(**admin, subject=cast.prefix, description=MARKUP)
    newer, _ = fragments.save_version(**admin, fragment=legal, text=f"New {MARKUP}", message=MARKUP)
    rollout, _ = rollouts.start_rollout(**admin, target=newer, reason=MARKUP)
    rollout_jobs.queue_action(**admin, rollout=rollout, action="release")
    RolloutStep.objects.update(done=True, refusal=MARKUP)
    trial = cast.add_prefix("trial")
    cast.release("One", prefix=trial)
    cast.release("Two", prefix=trial, canary=20)
    rows = add_rows(cast, "first") | {"rollout": rollout}
    skipped = POST_ONLY | PAGE_PARTS
    pages = {page.name: _address(page, rows) for page in site.pages if page.name not in skipped}
    pages["canary"] = pages["canary"].replace("support", "trial")
    pages["diff"] += f"?from={good.version.digest}&to={bad.version.digest}"
    for name in ("usage", "usage_csv"):
        pages[name] += "?by=caller&by=model&by=release&by=day"
    return pages


def _address(page, rows):
    route = str(page.pattern)
    values = {
        "name": "legal" if route.startswith("fragments") else "support",
        "collection": "prefixes",
        "environment": "production",
        "number": 2,
        "week": "current",
        "ending": "csv",
        "pk": page.name in rows and rows[page.name].pk,
    }
    return "/admin/" + re.sub(r"<(?:\w+:)?(\w+)>", lambda slot: str(values[slot[1]]), route)
