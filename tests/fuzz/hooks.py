"""Swaps most generated names and ids for real ones, so that requests reach their views."""

import os
import random
from pathlib import Path

import httpx2
import schemathesis

from tests.fuzz.scene import Scene, unused_name
from tests.support.price_lists import make_price_list

URL = os.environ["PREFIXLEDGER_URL"]
APIS = [
    httpx2.Client(
        base_url=f"{URL}/api/v1", headers={"Authorization": f"Bearer {token}"}, timeout=60
    )
    for token in os.environ["FUZZ_TOKENS"].split()
]
REAL_SHARE = 0.85
chance = random.Random(1)


class Stage:
    """A write may use its scene up, so after one the next 404 or 409 brings a new scene."""

    scene = None
    written_by = None


def swap(given, values, share=REAL_SHARE):
    if not isinstance(given, dict):
        return
    for key in sorted(given.keys() & values.keys()):
        if chance.random() < share:
            given[key] = chance.choice(values[key])
            if given[key] is None:
                del given[key]


@schemathesis.hook
def before_call(context, case, kwargs):
    if not Stage.scene or Stage.written_by not in (None, case.operation.label):
        Stage.scene, Stage.written_by = Scene(*APIS), None
    values = Stage.scene.values(case.path)
    # A generated name or id could be the run's own account or token.
    is_own = "/users/" in case.path or "/tokens/" in case.path
    swap(case.path_parameters, values, 1 if is_own else REAL_SHARE)
    swap(case.query, values)
    swap(case.body, values | {"name": [unused_name()], "username": [unused_name()]})
    swap(case.body, {key: ["Words"] for key in ("comment", "message", "reason", "text")}, 0.5)
    # Messages go only to this server, or by email, which it is not set up to send.
    swap(case.body, {"address": [f"{URL}/healthz", "team@example.com"]}, 1)
    if isinstance(case.body, list) and case.path.endswith(("/usage", "/litellm")):
        case.body = case.body + Stage.scene.events
    if case.path.endswith("/price-list") and chance.random() < REAL_SHARE:
        if case.method == "PUT":
            case.body = make_price_list()
        elif case.method == "DELETE":
            APIS[0].put("price-list", json=make_price_list())


@schemathesis.hook
def after_call(context, case, response):
    with Path(os.environ["FUZZ_ANSWERS"]).open("a") as answers:
        print(case.operation.label, response.status_code, file=answers)
    if response.status_code < 300 and case.method != "GET":
        Stage.written_by = case.operation.label
    elif response.status_code in (404, 409) and Stage.written_by:
        Stage.scene = None
