from registry.notifications import destinations
from tests.support.matrix import (
    ADMINS,
    AGENT,
    EDITORS,
    EVERYONE,
    NOBODY,
    OWNERS,
    PEOPLE,
    VIEWERS,
    Call,
)

P = "/api/v1/prefixes/support"
F = "/api/v1/fragments/legal"
UNCHANGED = {"If-None-Match": "*"}
STAGING = {"environment": "staging"}
GRANT = {"user": "outsider", "role": "viewer"}


def prepare(cast):
    given = {"actor": cast.admin.actor}
    hook = destinations.create_destination(
        name="hook", channel="email", address="ops@example.com", **given
    )
    return {
        "destination": hook.pk,
        "delivery": destinations.send_test(destination=hook, **given).pk,
    }


CALLS = [
    Call("GET /api/v1/versions/{live}", VIEWERS | AGENT),
    Call("GET /api/v1/versions/{live}", VIEWERS | AGENT, headers=UNCHANGED),
    Call("GET /api/v1/versions/{draft}", VIEWERS),
    Call("GET /api/v1/versions/{draft}", VIEWERS, headers=UNCHANGED),
    Call(f"GET {P}/versions/1", VIEWERS | AGENT),
    Call(f"GET {P}/environments/production", VIEWERS | AGENT),
    Call(f"GET {P}/environments/production", VIEWERS | AGENT, headers=UNCHANGED),
    Call(f"GET {P}/environments/staging", VIEWERS),
    Call(f"PUT {P}/environments/production", OWNERS, {"protected": False}),
    Call(f"GET {P}/environments/production/blame", VIEWERS),
    Call("GET /api/v1/diff?from={old}&to={live}", VIEWERS),
    Call("GET /api/v1/prefixes", PEOPLE),
    Call("POST /api/v1/prefixes", PEOPLE - {"scoped_admin"}, {"name": "new"}),
    Call(f"GET {P}", VIEWERS),
    Call(f"PATCH {P}", OWNERS, {"daily_budget": "5"}),
    Call(f"GET {P}/grants", VIEWERS),
    Call(f"POST {P}/grants", OWNERS, GRANT),
    Call(f"DELETE {P}/grants/{{grant}}", OWNERS),
    Call(f"GET {P}/versions", VIEWERS),
    Call(f"POST {P}/versions", EDITORS, {"document": {}, "message": "m"}),
    Call(f"GET {P}/releases", VIEWERS),
    Call(f"GET {P}/rollback?environment=production", VIEWERS),
    Call(f"POST {P}/rollback", EDITORS, {"environment": "production", "reason": "r"}),
    Call(f"POST {P}/canary/raise", EDITORS, {**STAGING, "percent": 50}),
    Call(f"POST {P}/canary/promote", EDITORS, STAGING),
    Call(f"POST {P}/canary/abort", EDITORS, {**STAGING, "reason": "r"}),
    Call("GET /api/v1/changes", PEOPLE),
    Call("POST /api/v1/changes", EDITORS, {**STAGING, "version": "{draft}", "reason": "r"}),
    Call("GET /api/v1/changes/{change}", VIEWERS),
    Call("POST /api/v1/changes/{change}/approve", OWNERS),
    Call("POST /api/v1/changes/{change}/reject", OWNERS | {"editor"}),
    Call("POST /api/v1/changes/{change}/comment", VIEWERS, {"comment": "c"}),
    Call("POST /api/v1/changes/{stale}/rebase", EDITORS),
    Call("POST /api/v1/changes/{approved}/release", EDITORS),
    Call("POST /api/v1/changes/{change}/release", ADMINS, {"override": "o"}),
    Call("GET /api/v1/fragments", PEOPLE),
    Call("POST /api/v1/fragments", PEOPLE - {"scoped_admin"}, {"name": "new"}),
    Call(f"GET {F}", VIEWERS),
    Call(f"PATCH {F}", OWNERS, {"owner": "outsider"}),
    Call(f"GET {F}/grants", VIEWERS),
    Call(f"POST {F}/grants", OWNERS, GRANT),
    Call(f"DELETE {F}/grants/{{fragment_grant}}", OWNERS),
    Call(f"GET {F}/versions", VIEWERS),
    Call(f"POST {F}/versions", EDITORS, {"text": "t", "message": "m"}),
    Call(f"GET {F}/uses", VIEWERS),
    Call("GET /api/v1/rollouts", PEOPLE),
    Call("POST /api/v1/rollouts", EDITORS, {"fragment": "legal", "reason": "r"}),
    # These two answer whoever sees the rollout, with a refusal for each change out of their reach.
    Call("POST /api/v1/rollouts/{rollout}/approve", VIEWERS),
    Call("POST /api/v1/rollouts/{rollout}/release", VIEWERS),
    Call("GET /api/v1/users", ADMINS),
    Call("POST /api/v1/users", ADMINS, {"username": "new"}),
    Call("PATCH /api/v1/users/outsider", ADMINS, {"role": "admin"}),
    Call("GET /api/v1/teams", ADMINS),
    Call("PUT /api/v1/teams/platform", ADMINS, {"members": ["outsider"]}),
    Call("GET /api/v1/tokens", PEOPLE),
    Call("POST /api/v1/tokens", ADMINS, {"user": "editor"}),
    Call("DELETE /api/v1/tokens/{token}", ADMINS),
    Call("GET /api/v1/audit", PEOPLE),
    Call("GET /api/v1/audit.csv", PEOPLE),
    Call("GET /api/v1/destinations", ADMINS),
    Call(
        "POST /api/v1/destinations",
        ADMINS,
        {"name": "n", "channel": "email", "address": "a@example.com"},
    ),
    Call("PATCH /api/v1/destinations/{destination}", ADMINS, {"active": False}),
    Call("POST /api/v1/destinations/{destination}/test", ADMINS),
    Call("GET /api/v1/deliveries", ADMINS),
    Call("POST /api/v1/deliveries/{delivery}/retry", ADMINS),
    Call("GET /api/v1/openapi.json", EVERYONE),
    Call("GET /api/v1/no-such-address", NOBODY),
]
