"""Sign reasoning, and check it when it comes back. A signature needs no state on the server."""

import base64
import hashlib
import json
from typing import NamedTuple

from .refusals import Refusal
from .replies import make_id


class Signature(NamedTuple):
    id: str
    prefix: str  # The digest of everything before the reasoning, apart from other reasoning.
    previous: str | None  # The id of the reasoning before this one.


def _seal(payload, text):
    return hashlib.sha256(json.dumps([payload.hex(), text]).encode()).digest()[:12]


def sign(text="", prefix="", previous=None):
    payload = json.dumps(Signature(make_id("")[:12], prefix, previous)).encode()
    return base64.b64encode(_seal(payload, text) + payload).decode()


def read_signature(signature, text, refusal):
    """Return what was signed, or refuse the request if the signature or its text was altered."""
    try:
        raw = base64.urlsafe_b64decode(signature)
    except ValueError:
        raise Refusal(refusal) from None
    if raw[:12] != _seal(raw[12:], text):
        raise Refusal(refusal)
    return Signature(*json.loads(raw[12:]))


def digest_prefixes(blocks, settings=None):
    """Return each reasoning block with the digest of its prefix, and the digest of all blocks."""
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode())
    found = []
    for block in blocks:
        if block.kind == "reasoning":
            found.append((block, digest.hexdigest()[:16]))
        elif not block.content.get("defer_loading"):
            digest.update(json.dumps([block.role, block.content], sort_keys=True).encode())
    return found, digest.hexdigest()[:16]
