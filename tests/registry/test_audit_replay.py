"""Whatever people try, in whatever order, replaying the audit log gives the current state."""

from collections import defaultdict
from contextlib import suppress
from random import Random

import pytest

from registry.errors import Refusal
from registry.models import AuditEntry, Change, Review, Version
from registry.releasing import changes, history, releases, reviews
from tests.support.cast import sections

pytestmark = pytest.mark.slow


class Replay:
    """The state, worked out from the log alone, checking the rules on the way."""

    def __init__(self):
        self.versions, self.changes = {}, {}
        self.live, self.canary = {}, {}
        self.served, self.withdrawn = defaultdict(list), defaultdict(set)
        for entry in AuditEntry.objects.order_by("pk"):
            family, verb = entry.action.split(".")
            if family in ("version", "change", "release"):
                getattr(self, family)(verb, entry.actor, **entry.data)

    def version(self, verb, actor, version, number, **rest):
        self.versions[number] = version

    def change(self, verb, actor, change, version=None, base=None, **rest):
        if verb in ("proposed", "rebased"):
            self.changes[change] = {"version": version, "base": base, "status": "open", "by": set()}
        elif verb == "approved":
            self.changes[change]["by"].add(actor)
        elif verb == "rejected":
            self.changes[change]["status"] = "rejected"

    def release(self, verb, actor, environment, version, canary, change, withdraws, **rest):
        live, running = self.live.get(environment), self.canary.pop(environment, [None])[0]
        if withdraws:
            assert withdraws == (running or live)
            self.withdrawn[environment].add(withdraws)
            safe = [
                each for each in self.served[environment] if each not in self.withdrawn[environment]
            ]
            assert version == safe[-1]
        else:
            proposal = self.changes[change]
            assert (proposal["version"], proposal["base"]) == (version, live)
            assert environment == "staging" or proposal["by"] or rest["override"]
            proposal["status"] = "released"
            self.withdrawn[environment].discard(version)
        if canary:
            self.canary[environment] = version, canary
        else:
            self.live[environment] = version
            self.served[environment].append(version)


def stored_changes():
    approvals = Review.objects.filter(verdict="approve").select_related("user")
    by = defaultdict(set)
    for review in approvals:
        by[review.change_id, review.revision].add(review.user.username)
    rows = Change.objects.values_list("pk", "revision", "version__digest", "base__digest", "status")
    return {
        pk: {"version": version, "base": base, "status": status, "by": by[pk, revision]}
        for pk, revision, version, base, status in rows
    }


def act_at_random(cast, random):
    environment = random.choice(["production", "production", "staging"])
    proposal = {"environment": environment, "canary": random.choice([None, 10, 50])}
    editor, place = cast.editor.actor, cast.environment(environment)
    texts = dict.fromkeys(["persona", "legal", "tone", "facts"], "a")
    if live := place.live_version:
        texts = {section.name: section.text for section in live.document.system}
    document = sections(**{**texts, random.choice(list(texts)): random.choice("abc")})
    steps = [
        lambda: cast.save(document),
        lambda: cast.propose(document, **proposal),
        lambda: cast.release(document, **proposal),
        lambda: cast.release(document, environment),
        lambda: cast.roll_back(environment),
        lambda: releases.raise_canary(actor=editor, environment=place, percent=30),
        lambda: releases.raise_canary(actor=editor, environment=place, percent=100),
    ]
    if waiting := list(Change.objects.filter(status="open")):
        change = random.choice(waiting)
        steps += [
            lambda: reviews.approve_change(actor=cast.owner.actor, change=change),
            lambda: reviews.reject_change(actor=cast.owner.actor, change=change),
            lambda: changes.rebase_change(actor=editor, change=change),
            lambda: releases.release_change(actor=editor, change=change),
        ]
    with suppress(Refusal):
        random.choice(steps)()


def test_replaying_the_audit_log_gives_the_current_state(cast):
    random = Random(1)
    for _ in range(15):
        for _ in range(10):
            act_at_random(cast, random)
        replay = Replay()
        assert replay.versions == dict(Version.objects.values_list("number", "digest"))
        assert replay.changes == stored_changes()
        for place in cast.prefix.environments.all():
            live, canary = place.live_version, place.canary
            assert replay.live.get(place.name) == (live and live.digest)
            assert replay.canary.get(place.name) == (
                canary and (canary.version.digest, canary.canary)
            )
            assert replay.withdrawn[place.name] == set(history.find_withdrawals(place))
    seen = set(AuditEntry.objects.values_list("action", flat=True))
    assert {"change.rebased", "release.canary", "release.promoted", "release.rolled_back"} <= seen
