import json
import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from registry import clock, delivery, outbox
from registry.models import Delivery
from tests.support import rest
from tests.support.cast import at_once
from tests.support.programs import eventually


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.received.append((self.path, body, dict(self.headers)))
        self.send_response(self.server.status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def log_message(self, *args):
        pass


@pytest.fixture
def receiver():
    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.received, server.status = [], 200
        server.url = f"http://127.0.0.1:{server.server_port}/secret-path"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def add(cast, channel, address, **fields):
    body = {"name": channel, "channel": channel, "address": address, "events": ["release"]}
    return cast.admin.api.post("/destinations", body | fields).json()


def test_a_webhook_verifies_with_the_standard_library_and_its_secret_is_shown_once(cast, receiver):
    secret = add(cast, "webhook", receiver.url)["secret"]
    release = cast.release("a", reason="Süß")
    delivery.send_due()
    [(_, body, headers)] = receiver.received
    event = Webhook(secret).verify(body, headers)
    assert (event["type"], event["data"]["release"], event["data"]["reason"]) == (
        "release.made",
        release.pk,
        "Süß",
    )
    with pytest.raises(WebhookVerificationError):
        Webhook(secret).verify(body + b" ", headers)
    shown = [cast.admin.api.get(path).text for path in ("/destinations", "/deliveries", "/audit")]
    assert not any(hidden in text for text in shown for hidden in (secret, "secret-path"))


def test_slack_gets_text_that_cannot_mention_anyone(cast, receiver):
    add(cast, "slack", receiver.url)
    cast.release("a", reason="<!channel> R&D")
    delivery.send_due()
    assert json.loads(receiver.received[0][1])["text"].splitlines()[:2] == [
        "admin released support@1 to production",
        "&lt;!channel&gt; R&amp;D",
    ]


def test_approvers_are_emailed_a_link_and_authors_the_verdict(cast, mailoutbox):
    change = cast.release("a").change
    delivery.send_due()
    assert [mail.to for mail in mailoutbox] == [
        [f"{name}@example.com"] for name in ("owner", "editor", "owner")
    ]
    assert mailoutbox[0].body.endswith(f"/admin/changes/{change.pk}/")


def test_an_email_can_carry_html_and_its_subject_is_one_line(db, mailoutbox):
    outbox.send("a@example.com", event="report.weekly", subject="A\nBcc: b", text="t", html="<p>h")
    delivery.send_due()
    assert (mailoutbox[0].subject, mailoutbox[0].alternatives[0].content) == ("A Bcc: b", "<p>h")


def test_without_a_mail_server_the_log_says_what_to_set(db, settings):
    settings.EMAIL_BACKEND, settings.EMAIL_HOST = "django.core.mail.backends.smtp.EmailBackend", ""
    outbox.send("a@example.com", event="report.weekly", subject="s", text="t")
    delivery.send_due()
    assert "PREFIXLEDGER_EMAIL_HOST" in Delivery.objects.get(status="pending").error


def test_a_destination_hears_only_its_prefix_and_events_while_it_is_on(cast):
    billing = cast.add_prefix("billing")
    made = add(cast, "email", "ops@example.com", prefix="billing", events=["change.proposed"])
    cast.release("a")
    cast.release("a", prefix=billing)
    cast.admin.api.patch(f"/destinations/{made['id']}", {"active": False})
    cast.release("b", prefix=billing)
    heard = Delivery.objects.get(destination=made["id"])
    assert (heard.prefix, heard.event) == (billing, "change.proposed")


def test_a_failure_is_retried_under_one_id_then_given_up_and_can_be_retried_by_hand(cast, receiver):
    add(cast, "webhook", receiver.url)
    receiver.status = 307
    cast.release("a", "staging")
    for day in range(10):
        with clock.at(clock.now() + timedelta(days=day)):
            delivery.send_due()
            delivery.send_due()
    assert [path for path, _, _ in receiver.received] == ["/secret-path"] * 8
    assert len({headers["webhook-id"] for _, _, headers in receiver.received}) == 1
    [failed] = cast.admin.api.get("/deliveries", {"status": "failed"}).json()["results"]
    assert failed["error"] == "The address answered 307. Redirects are not followed."

    receiver.status = 204
    cast.admin.api.post(f"/deliveries/{failed['id']}/retry")
    delivery.send_due()
    assert Delivery.objects.get(pk=failed["id"]).status == "sent"
    assert cast.admin.api.post(f"/deliveries/{failed['id']}/retry").status_code == 409


def test_a_destination_that_is_down_holds_up_nobody_else(cast, receiver, mailoutbox):
    add(cast, "webhook", receiver.url)
    receiver.status = 500
    for text in "ab":
        cast.release(text)
    delivery.send_due()
    assert (len(receiver.received), len(mailoutbox)) == (1, 6)


@pytest.mark.django_db(transaction=True)
def test_workers_at_once_send_each_message_once(mailoutbox):
    for number in range(20):
        outbox.send("a@example.com", event="report.weekly", subject=str(number), text="t")
    at_once(*[delivery.send_due] * 4)
    assert sorted(int(mail.subject) for mail in mailoutbox) == list(range(20))


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"address": "ftp://example.com/a"}, "address"),
        ({"channel": "email"}, "address"),
        ({"channel": "pigeon"}, "channel"),
        ({"events": ["relaese"]}, "events"),
        ({"events": ["release.rollback"]}, "events"),
        ({"prefix": "nothing"}, "prefix"),
    ],
)
def test_a_bad_destination_is_refused_by_field(cast, fields, field):
    body = {"name": "n", "channel": "webhook", "address": "https://example.com/a"} | fields
    assert cast.admin.api.post("/destinations", body).json()["field"] == field


def test_a_real_worker_delivers_a_release(stack, receiver):
    api = stack.api()
    rest.ok(api.post("/prefixes", json={"name": "announced"}))
    body = {"name": "announced", "channel": "webhook", "address": receiver.url}
    hook = rest.ok(
        api.post("/destinations", json=body | {"prefix": "announced", "events": ["release"]})
    )
    release = rest.release(api, rest.save(api, "announced", "Be brief."))
    eventually(lambda: receiver.received, 60)
    assert Webhook(hook["secret"]).verify(*receiver.received[0][1:])["data"]["release"] == release
