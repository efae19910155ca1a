from registry.notifications import destinations
from tests.promises.routes import figures
from tests.support.matrix import ADMINS, EDITORS, EVERYONE, OWNERS, PEOPLE, VIEWERS, Call

SUPPORT, LEGAL = "/admin/prefixes/support", "/admin/fragments/legal"
PRODUCTION, STAGING = f"{SUPPORT}/environments/production", f"{SUPPORT}/environments/staging"
EDIT = {"intent": "propose", "message": "Why", "environment": "production", "tail": "Bye"}
MAPPING = {"kind": "caller", "value": "x", "prefix": "{prefix}"}
DESTINATION = {"name": "new", "channel": "email", "address": "team@example.com"}


def prepare(cast):
    admin = cast.admin.actor
    destination = destinations.create_destination(actor=admin, **DESTINATION | {"name": "old"})
    return figures.prepare(cast) | {
        "prefix": cast.prefix.pk,
        "canary": cast.environment("staging").canary.pk,
        "destination": destination.pk,
        "delivery": destinations.send_test(actor=admin, destination=destination).pk,
    }


def review(change, verdict, allowed):
    return Call(
        f"POST /admin/changes/{change}/",
        allowed,
        {"verdict": verdict, "revision": 1, "comment": "x", "canary": 5},
    )


def pages(allowed, under, names):
    return [Call(f"GET {under}/{name}", allowed) for name in names.split()]


def form(address, allowed, data=None):
    """Whoever may not send it may not see it either."""
    return [Call(f"GET {address}", allowed), Call(f"POST {address}", allowed, data or {})]


CALLS = [
    Call("GET /admin/logout/", EVERYONE),
    Call("GET /admin/password_change/", EVERYONE),
    Call("GET /admin/", PEOPLE),
    *pages(PEOPLE, "/admin", "prefixes/ changes/ releases/ fragments/ advice/ calculator/ teams/"),
    *pages(PEOPLE, "/admin", "reports/ reports/{week}/ reports/{week}.csv usage/?by=caller audit/"),
    *pages(PEOPLE, "/admin", "sources/ sources/upload/ prices/ tokens/ tokens/new/"),
    *pages(PEOPLE, "/admin/sources", "batches/void/ batches/restore/"),
    *pages(PEOPLE, "/admin", "changes.csv releases.csv audit.csv usage.csv?by=caller"),
    *pages(ADMINS, "/admin", "accounts/ destinations/ deliveries/ deliveries.csv"),
    *pages(VIEWERS, "/admin", "prefixes/support/ fragments/legal/ rollouts/{rollout}/"),
    *pages(VIEWERS, "/admin", "rollouts/{rollout}/progress/"),
    *pages(VIEWERS, "/admin", "changes/{change}/ diff/?from={old}&to={live}"),
    *pages(VIEWERS, "/admin", "usage/?prefix=support reports/{week}/?prefix=support"),
    *pages(VIEWERS, SUPPORT, "document/ versions/ versions/1/ settings/"),
    *form("/admin/new-prefix/", PEOPLE, {"name": "new"}),
    *form("/admin/new-fragment/", PEOPLE, {"name": "new"}),
    *form(f"{SUPPORT}/edit/", EDITORS, EDIT),
    Call(f"POST {SUPPORT}/edit/preview/", EDITORS, EDIT, writes=False),
    *form(f"{SUPPORT}/versions/1/propose/", EDITORS, {"environment": "production", "reason": "x"}),
    *form(f"{PRODUCTION}/rollback/", EDITORS, {"expected": "{release}", "reason": "Why"}),
    *form(f"{STAGING}/canary/", EDITORS, {"expected": "{canary}", "percent": 50}),
    Call(f"POST {PRODUCTION}/advice/long_lifetime/", EDITORS, {}),
    review("{change}", "comment", VIEWERS),
    review("{change}", "approve", OWNERS),
    review("{change}", "reject", OWNERS | {"editor"}),
    review("{stale}", "rebase", EDITORS),
    review("{approved}", "release", EDITORS),
    review("{approved}", "canary", EDITORS),
    *form(f"{SUPPORT}/policy/", OWNERS, {"daily_budget": 5}),
    *form(f"{SUPPORT}/environment/", OWNERS, {"name": "production"}),
    *form(f"{SUPPORT}/owner/", OWNERS, {"owner": "platform", "description": "New"}),
    *form(f"{SUPPORT}/grants/new/", OWNERS, {"user": "{user}", "role": "owner"}),
    *form(f"{SUPPORT}/grants/{{grant}}/remove/", OWNERS),
    *form(f"{LEGAL}/grants/{{fragment_grant}}/remove/", OWNERS),
    *form(f"{LEGAL}/edit/", EDITORS, {"text": "New", "message": "Why"}),
    Call(f"GET {LEGAL}/versions/2/rollout/", VIEWERS),
    Call("POST /admin/rollouts/{rollout}/", OWNERS, {"approve": ""}),
    *form("/admin/accounts/new/", ADMINS, {"username": "new", "role": "admin"}),
    *form("/admin/accounts/{user}/", ADMINS, {"role": "admin", "is_active": "on"}),
    *form("/admin/teams/new/", ADMINS, {"name": "new"}),
    *form("/admin/teams/{team}/", ADMINS, {"members": ["{user}"]}),
    Call("POST /admin/tokens/new/", ADMINS | {"outsider", "scoped_admin"}, {"user": "{user}"}),
    *form("/admin/tokens/{token}/revoke/", ADMINS),
    *form("/admin/destinations/new/", ADMINS, DESTINATION),
    Call("POST /admin/destinations/{destination}/switch/", ADMINS, {}),
    Call("POST /admin/destinations/{destination}/test/", ADMINS, {}),
    Call("POST /admin/deliveries/{delivery}/retry/", ADMINS, {}),
    *form("/admin/prices/new/", ADMINS, figures.PRICE),
    *form("/admin/prices/{price}/remove/", ADMINS),
    Call("GET /admin/prices/list/load/", ADMINS),
    *form("/admin/prices/list/remove/", ADMINS),
    *form("/admin/sources/mappings/new/", ADMINS, MAPPING),
    *form("/admin/sources/mappings/{mapping}/remove/", ADMINS),
    Call("POST /admin/sources/batches/{batch}/retry/", ADMINS, {}),
    Call("GET /admin/login/", frozenset()),
]
