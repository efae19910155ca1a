"""Access is denied by default on every route.

Each module of routes/ lists `CALLS`, and may add to the scene with `prepare(cast) -> dict`.
"""

import copy
import importlib
import json
import re
import uuid
from collections import defaultdict
from pathlib import Path

import pytest
from django.db import transaction
from django.test import Client
from django.urls import URLResolver, get_resolver, resolve

from registry.models import AuditEntry, Fragment, Team, User
from registry.prompts import fragments, ownership
from registry.releasing import reviews, rollout_jobs, rollouts
from tests.support.cast import Person, sections
from tests.support.matrix import AGENTS, EVERYONE, READERS, SECRET

MODULES = [
    importlib.import_module(f"tests.promises.routes.{path.stem}")
    for path in sorted(Path(__file__).parent.glob("routes/[!_]*.py"))
]
PLACEHOLDER = re.compile(r"\{(\w+)\}")


@pytest.fixture
def scene(cast):
    """`support` has two releases in production, a canary in staging, and a change in each state."""
    owner, why = cast.owner.actor, {"reason": f"{SECRET} reason"}
    fragment = fragments.create_fragment(actor=owner, name="legal", owner="platform")
    fragments.save_version(actor=owner, fragment=fragment, text=f"{SECRET} terms", message=SECRET)
    for role in ("editor", "viewer"):
        ownership.grant_role(
            actor=owner, subject=fragment, role=role, user=getattr(cast, role).user
        )

    def save(name, **more):
        own = sections(persona=f"{SECRET} {name}", **more)["system"]
        return cast.save({"system": [*own, {"include": "legal@1"}]}, message=f"{SECRET} message")

    old = cast.release(save("text"), **why).version
    stale = cast.propose(save("text", extra="More"), **why)
    live = cast.release(save("live"), **why)
    cast.release(old, "staging", **why)
    cast.release(live.version, "staging", canary=10, **why)
    change, approved = (cast.propose(save(name), **why) for name in ("open", "approved"))
    reviews.approve_change(actor=owner, change=approved)
    target, _ = fragments.save_version(actor=owner, fragment=fragment, text=SECRET, message=SECRET)
    rollout, _ = rollouts.start_rollout(actor=cast.editor.actor, target=target, **why)
    return {
        "old": old.digest,
        "live": live.version.digest,
        "draft": change.version.digest,
        "release": live.pk,
        "change": change.pk,
        "approved": approved.pk,
        "stale": stale.pk,
        "rollout": rollout.pk,
        "grant": cast.prefix.grants.get(role="viewer").pk,
        "fragment_grant": fragment.grants.get(role="viewer").pk,
        "token": cast.agent.token.pk,
        "user": cast.outsider.user.pk,
        "team": Team.objects.get(name="platform").pk,
        "week": f"{live.created_at:%G-W%V}",
    }


@pytest.fixture
def clients(cast, scene):
    """For each role, a client with its token and one with its session."""
    names = ("admin", "owner", "editor", "viewer", "outsider", "agent")
    people = {name: getattr(cast, name) for name in names} | {
        "section_owner": Person("section_owner"),
        "scoped_admin": Person("scoped_admin", "admin", prefixes=["other"]),
        "other_agent": Person("other_agent", "agent", prefixes=["other"]),
        "deactivated": Person("deactivated", "admin"),
    }
    given = {"actor": cast.owner.actor, "user": people["section_owner"].user}
    ownership.grant_role(subject=cast.prefix, role="owner", section="tools", **given)
    ownership.grant_role(subject=Fragment.objects.get(), role="editor", **given)
    pairs = {"anonymous": (Client(), Client())}
    for role, person in people.items():
        token = session = Client(headers={"Authorization": f"Bearer {person.secret}"})
        # An agent cannot sign in, so it tries its token on the pages.
        if role not in AGENTS:
            session = Client()
            # Only a token has a scope, so the nearest session is that of somebody without grants.
            session.force_login((cast.outsider if role == "scoped_admin" else person).user)
        pairs[role] = token, session
    User.objects.filter(username="deactivated").update(is_active=False)
    assert pairs.keys() == EVERYONE
    return pairs


def fill(text, values):
    return PLACEHOLDER.sub(lambda match: str(values[match[1]]), text)


def attempt(call, values, new_entries, token_client, session_client):
    """Whether the call succeeded, and its answer. Whatever it wrote is undone."""
    method, path = fill(call.line, values).split()
    data = fill(json.dumps(call.data), values)
    is_form = path.startswith(("/admin", "/accounts"))
    with transaction.atomic():
        if is_form:
            cookies = session_client.cookies
            session_client.cookies = copy.deepcopy(cookies)
            response = getattr(session_client, method.lower())(path, json.loads(data))
            session_client.cookies = cookies
        else:
            body = "" if call.data is None else data
            response = token_client.generic(
                method, path, body, "application/json", headers=call.headers
            )
        text = response.getvalue().decode(errors="replace")
        if is_form and "/rollouts/" in path:
            rollout_jobs.run_rollout_jobs()
        wrote = new_entries.exists()
        transaction.set_rollback(True)
    status = response.status_code
    assert status < 500, f"{call.line} answered {status}"
    if is_form and method == "POST" and call.writes:
        return wrote, status, text
    if wrote or (status < 400 and "/login/" not in response.get("Location", "")):
        return True, status, text
    # A 400 or a 409 is no refusal of access, and shows that the call is wrongly declared.
    return False if status in (302, 401, 403, 404) else None, status, text


def faults_of(call, values, clients):
    new_entries = AuditEntry.objects.filter(pk__gt=AuditEntry.objects.latest("pk").pk)
    for role, pair in clients.items():
        succeeded, status, text = attempt(call, values, new_entries, *pair)
        if succeeded is not (role in call.allowed):
            yield f"{call.line} as {role}: {status} {text[:100]!r}"
        if SECRET in text and role not in READERS:
            yield f"{call.line} leaks to {role}"


def test_each_role_gets_exactly_what_is_declared(cast, scene, clients):
    faults = []
    for module in MODULES:
        with transaction.atomic():
            values = scene | (module.prepare(cast) if hasattr(module, "prepare") else {})
            faults += [fault for call in module.CALLS for fault in faults_of(call, values, clients)]
            transaction.set_rollback(True)
    assert not faults, "\n".join(faults)


def routes(patterns, parent=""):
    """Every route, with each method that its view is known to answer."""
    for pattern in patterns:
        route = URLResolver._join_route(parent, str(pattern.pattern))
        if isinstance(pattern, URLResolver):
            yield from routes(pattern.url_patterns, route)
            continue
        view = getattr(pattern.callback, "cls", None)
        verbs = ("get", "post", "put", "patch", "delete")
        actions = getattr(pattern.callback, "actions", ())  # A viewset's methods at this route.
        yield route, {verb.upper() for verb in verbs if hasattr(view, verb) or verb in actions}


def test_every_route_is_declared():
    declared = defaultdict(set)
    values = defaultdict(lambda: 1, week="2026-W52", batch=uuid.uuid4())
    values |= dict.fromkeys(("void_batch", "upload", "void_upload", "preview"), uuid.uuid4())
    for call in (call for module in MODULES for call in module.CALLS):
        method, path = fill(call.line, values).split()
        declared[resolve(path.partition("?")[0]).route].add(method)
    unknown = [
        f"{' '.join(sorted(methods - declared[route]))} {route}"
        for route, methods in routes(get_resolver().url_patterns)
        if not declared[route] or methods - declared[route]
    ]
    assert not unknown, "Say in routes/ who may call:\n" + "\n".join(unknown)
