import io
import json

from metrics.receiving import inbox, previews, uploads, voiding
from prefixledger.providers.usage import UsageEvent
from registry import clock
from registry.access import Actor
from tests.promises.routes.pages import form
from tests.support.matrix import ADMINS, PEOPLE, SECRET, Call

EDITOR = frozenset({"editor"})
SENDERS = ADMINS | EDITOR
WHY = {"reason": "Why"}
START, END = "2000-01-01T00:00:00Z", "2100-01-01T00:00:00Z"


def prepare(cast):
    """The editor has sent everything, and has voided one of each kind."""
    editor, now = Actor(cast.editor.user, cast.editor.token), clock.now()
    event = UsageEvent(SECRET, now.timestamp(), uncached=9, prefix="support")
    batch, void_batch = (inbox.accept_batch(actor=editor, events=[(1, event)]) for _ in range(2))
    content = json.dumps({"model": SECRET, "usage": {"input_tokens": 1}}).encode()
    upload, void_upload, preview = (
        previews.preview_upload(actor=editor, file=io.BytesIO(content), name=SECRET, time=now)
        for _ in range(3)
    )
    for each in (upload, void_upload):
        uploads.load_preview(actor=editor, upload=each)
    voiding.set_batch_voided(actor=editor, batch=void_batch, voided=True, **WHY)
    voiding.set_upload_voided(actor=editor, upload=void_upload, voided=True, **WHY)
    return {
        "batch": batch.pk,
        "void_batch": void_batch.pk,
        "upload": upload.pk,
        "void_upload": void_upload.pk,
        "preview": preview.pk,
        "token": cast.editor.token.pk,
    }


CHANGES = [
    "batches/{batch}/void",
    "batches/{void_batch}/restore",
    "uploads/{upload}/void",
    "uploads/{void_upload}/restore",
]
CALLS = [
    *(Call(f"POST /api/v1/usage/{change}", SENDERS, WHY) for change in CHANGES),
    *(call for change in CHANGES for call in form(f"/admin/sources/{change}/", SENDERS, WHY)),
    *(
        call
        for verb in ("void", "restore")
        for call in (
            Call(
                f"POST /api/v1/usage/tokens/{{token}}/{verb}",
                SENDERS,
                WHY | {"from": START, "to": END},
            ),
            Call(
                f"POST /admin/sources/batches/{verb}/",
                SENDERS,
                WHY | {"token": "{token}", "start": START, "end": END},
            ),
        )
    ),
    Call("GET /api/v1/usage/uploads", PEOPLE),
    Call("GET /admin/sources/uploads/", PEOPLE),
    Call("GET /admin/sources/batches/", PEOPLE),
    *form("/admin/sources/upload/{preview}/", EDITOR),
    Call("POST /admin/sources/upload/{preview}/discard/", EDITOR, {}, writes=False),
]
