import json
from datetime import date
from decimal import Decimal

from metrics.events import mappings, repricing
from metrics.receiving import inbox
from metrics.rollups import pipeline
from prefixledger.providers.usage import UsageEvent
from registry import clock
from tests.support.matrix import ADMINS, AGENT, PEOPLE, SECRET, VIEWERS, Call
from tests.support.price_lists import make_price_list

PRICE = {"model": "own", "since": "2026-01-01", "input": "1", "output": "2"}


def prepare(cast):
    admin, one = cast.admin.actor, Decimal(1)
    event = UsageEvent(SECRET, clock.now().timestamp(), uncached=9, prefix="support", caller=SECRET)
    batch = inbox.accept_batch(actor=cast.agent.actor, events=[(1, event)])
    pipeline.process_all()
    mapping = mappings.set_mapping(actor=admin, kind="key", value=SECRET, prefix=cast.prefix)
    price = repricing.set_price(
        actor=admin, model="m", since=date(2026, 1, 1), input=one, output=one
    )
    repricing.load_list(actor=admin, content=json.dumps(make_price_list()).encode())
    return {"batch": batch.pk, "mapping": mapping.pk, "price": price.pk}


CALLS = [
    Call("GET /api/v1/hit-rate?by=caller,model", PEOPLE),
    Call("GET /api/v1/hit-rate?prefix=support", VIEWERS),
    Call("GET /api/v1/misses?by=model", PEOPLE),
    Call("GET /api/v1/misses?prefix=support", VIEWERS),
    Call("GET /api/v1/prefixes/support/stragglers", VIEWERS),
    Call("GET /api/v1/rollouts/{rollout}/share", VIEWERS),
    Call("GET /api/v1/usage/batches/{batch}", ADMINS | AGENT),
    Call("GET /api/v1/usage/sources", PEOPLE),
    Call("GET /api/v1/mappings", PEOPLE),
    Call("GET /api/v1/mappings/names", ADMINS),
    Call("POST /api/v1/mappings", ADMINS, {"kind": "caller", "value": "x", "prefix": "support"}),
    Call("DELETE /api/v1/mappings/{mapping}", ADMINS),
    Call("GET /api/v1/prices", PEOPLE),
    Call("POST /api/v1/prices", ADMINS, PRICE),
    Call("DELETE /api/v1/prices/{price}", ADMINS),
    Call("POST /api/v1/prices/preview", ADMINS, PRICE, writes=False),
    Call("GET /api/v1/price-list", PEOPLE),
    Call("PUT /api/v1/price-list", ADMINS, make_price_list()),
    Call("DELETE /api/v1/price-list", ADMINS),
]
