import json
import socket
from datetime import timedelta
from email import message_from_bytes, policy

import pytest
from aiosmtpd.controller import Controller
from standardwebhooks import Webhook, WebhookVerificationError

from config.launcher.cluster import find_free_port
from registry import clock
from registry.models import Backoff, Delivery
from registry.notifications import channels, delivery, outbox
from tests.support import rest
from tests.support.cast import at_once
from tests.support.programs import eventually

SMTP_BACKEND = "django.core.mail.backends.smtp.EmailBackend"


class Mailbox:
    def __init__(self):
        self.received = []

    async def handle_DATA(self, server, session, envelope):
        if "gone@example.com" in envelope.rcpt_tos:
            return "550 No such mailbox"
        self.received.append(envelope)
        return "250 OK"


@pytest.fixture
def smtp(settings):
    server = Controller(Mailbox(), hostname="127.0.0.1", port=find_free_port())
    settings.EMAIL_BACKEND, settings.EMAIL_USE_TLS = SMTP_BACKEND, False
    settings.EMAIL_HOST, settings.EMAIL_PORT = server.hostname, server.port
    server.start()
    yield server.handler
    server.stop()


def add(cast, channel, address, **fields):
    body = {"name": channel, "channel": channel, "address": address, "events": ["release"]}
    return cast.admin.api.post("/destinations", body | fields).json()


def test_a_webhook_verifies_with_the_standard_library_and_its_secret_is_shown_once(cast, receiver):
    secret = add(cast, "webhook", receiver.url)["secret"]
    release = cast.release("a", reason="Süß")
    delivery.send_due_messages()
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
    delivery.send_due_messages()
    assert json.loads(receiver.received[0][1])["text"].splitlines()[:2] == [
        "admin released support@1 to production",
        "&lt;!channel&gt; R&amp;D",
    ]


def test_approvers_are_emailed_a_link_and_authors_the_verdict(cast, mailoutbox):
    change = cast.release("a").change
    delivery.send_due_messages()
    assert [mail.to for mail in mailoutbox] == [
        [f"{name}@example.com"] for name in ("owner", "editor", "owner")
    ]
    assert mailoutbox[0].body.endswith(f"/admin/changes/{change.pk}/")


def test_a_mail_server_gets_text_html_and_a_one_line_subject_or_its_refusal_is_logged(db, smtp):
    for to in ("gone@example.com", "a@example.com"):
        outbox.queue_message(
            to, event="report.weekly", subject="Süß\nBcc: b", text="tëa", html="<p>h"
        )
    delivery.send_due_messages()
    [envelope] = smtp.received
    mail = message_from_bytes(envelope.content, policy=policy.default)
    assert (envelope.rcpt_tos, mail["Subject"], mail["Bcc"]) == (
        ["a@example.com"],
        "Süß Bcc: b",
        None,
    )
    assert [part.get_content() for part in mail.iter_parts()] == ["tëa", "<p>h"]
    assert "No such mailbox" in Delivery.objects.get(status="pending").error


def test_without_a_mail_server_the_log_says_what_to_set(db, settings):
    settings.EMAIL_BACKEND, settings.EMAIL_HOST = SMTP_BACKEND, ""
    outbox.queue_message("a@example.com", event="report.weekly", subject="s", text="t")
    delivery.send_due_messages()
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
        with clock.freeze_time(clock.now() + timedelta(days=day)):
            delivery.send_due_messages()
            delivery.send_due_messages()
    assert [path for path, _, _ in receiver.received] == ["/secret-path"] * 8
    assert len({headers["webhook-id"] for _, _, headers in receiver.received}) == 1
    [failed] = cast.admin.api.get("/deliveries", {"status": "failed"}).json()["results"]
    assert failed["error"] == "The address answered 307. Redirects are not followed."

    receiver.status = 204
    cast.admin.api.post(f"/deliveries/{failed['id']}/retry")
    delivery.send_due_messages()
    assert Delivery.objects.get(pk=failed["id"]).status == "sent"
    assert cast.admin.api.post(f"/deliveries/{failed['id']}/retry").status_code == 409


def test_a_destination_that_is_down_holds_up_nobody_else(cast, receiver, mailoutbox):
    add(cast, "webhook", receiver.url)
    receiver.status = 500
    for text in "ab":
        cast.release(text)
    delivery.send_due_messages()
    assert (len(receiver.received), len(mailoutbox)) == (1, 6)


def send_later(**delay):
    with clock.freeze_time(clock.now() + timedelta(**delay)):
        delivery.send_due_messages()


def test_a_dead_destination_is_left_alone_for_longer_each_time_until_it_answers(
    cast, receiver, client
):
    add(cast, "webhook", receiver.url)
    receiver.status = 503
    for text in "abc":
        cast.release(text, "staging")
    tried = []
    for seconds in (0, 15, 30, 61, 122, 183):
        send_later(seconds=seconds)
        tried.append(len(receiver.received))
    assert tried == [1, 1, 1, 2, 2, 3]
    client.force_login(cast.admin.user)
    assert "3 times. The address answered 503." in client.get("/admin/destinations/").text

    receiver.status = 200
    send_later(minutes=9)
    assert not Delivery.objects.exclude(status="sent").exists()
    assert "Failing since" not in client.get("/admin/destinations/").text


@pytest.mark.parametrize("path", ["/destinations/{hook}/test", "/deliveries/{message}/retry"])
def test_an_admin_need_not_wait_for_a_backoff(cast, receiver, path):
    hook = add(cast, "webhook", receiver.url)["id"]
    receiver.status = 503
    cast.release("a", "staging")
    delivery.send_due_messages()
    receiver.status = 200
    cast.admin.api.post(path.format(hook=hook, message=Delivery.objects.get(destination=hook).pk))
    delivery.send_due_messages()
    assert (len(receiver.received), Backoff.objects.count()) == (2, 0)


def test_a_refusal_of_one_message_does_not_delay_the_next(cast, receiver):
    add(cast, "webhook", receiver.url)
    receiver.status = 413
    for text in "ab":
        cast.release(text, "staging")
    delivery.send_due_messages()
    assert (len(receiver.received), Backoff.objects.count()) == (2, 0)


def test_messages_do_not_wait_for_a_dead_destination_for_ever(cast, receiver):
    hook = add(cast, "webhook", receiver.url)["id"]
    receiver.status = 404
    for text in "abc":
        cast.release(text, "staging")
    for hours, failed in ((0, 0), (17, 0), (18, 2)):
        send_later(hours=hours)
        assert Delivery.objects.filter(destination=hook, status="failed").count() == failed


def test_an_answer_that_never_ends_is_a_failure(cast, hanging_receiver, monkeypatch):
    monkeypatch.setattr(channels, "DEADLINE_SECONDS", 0.2)
    hook = add(cast, "webhook", hanging_receiver.url)["id"]
    cast.release("a", "staging")
    delivery.send_due_messages()
    assert Backoff.objects.get(destination=hook).error.startswith("No full answer came")


def test_a_mail_server_that_is_down_is_tried_once_and_shown(cast, settings, client):
    settings.EMAIL_BACKEND = SMTP_BACKEND
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        settings.EMAIL_HOST, settings.EMAIL_PORT = closed.getsockname()
        cast.release("a")
        delivery.send_due_messages()
    assert sorted(each.attempts for each in Delivery.objects.all()) == [0, 0, 1]
    client.force_login(cast.admin.user)
    assert "Email to people is not getting through" in client.get("/admin/deliveries/").text


def test_the_log_is_pruned_but_nothing_unsent_is(db):
    for subject, days in (("old", 91), ("recent", 89)):
        with clock.freeze_time(clock.now() - timedelta(days)):
            outbox.queue_message("a@example.com", event="report.weekly", subject=subject, text="t")
            delivery.send_due_messages()
    with clock.freeze_time(clock.now() - timedelta(91)):
        outbox.queue_message("a@example.com", event="report.weekly", subject="unsent", text="t")
    delivery.purge_delivery_log()
    assert [each.subject for each in Delivery.objects.all()] == ["unsent", "recent"]


@pytest.mark.django_db(transaction=True)
def test_workers_at_once_send_each_message_once(mailoutbox):
    for number in range(20):
        outbox.queue_message("a@example.com", event="report.weekly", subject=str(number), text="t")
    at_once(*[delivery.send_due_messages] * 4)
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
