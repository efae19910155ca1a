"""Sends one message by email, Slack incoming webhook or Standard Webhooks."""

import html
import json
import multiprocessing
from multiprocessing.pool import ThreadPool
from smtplib import SMTPDataError, SMTPRecipientsRefused

import urllib3
from django.conf import settings
from django.core.mail import send_mail
from standardwebhooks import Webhook

from registry import clock
from registry.models import Delivery, Destination

TIMEOUT = urllib3.Timeout(total=10)
# A timeout applies to each read, so it never stops a server that answers a byte at a time.
DEADLINE_SECONDS = 30
# These statuses refuse one message. After any other failure, the next would probably fail too.
MESSAGE_REFUSALS = (400, 413, 422)


class DeliveryError(Exception):
    """Its text is shown in the delivery log, so it must not hold a URL, which may be secret."""


class DestinationDown(DeliveryError):
    """The fault is with the destination or the mail server, and not with this message."""


def send_delivery(delivery: Delivery) -> None:
    """Send in another thread, which is abandoned at the deadline and must not use the database."""
    with ThreadPool(1) as pool:
        try:
            pool.apply_async(_send_by_channel, [delivery]).get(DEADLINE_SECONDS)
        except multiprocessing.TimeoutError:
            raise DestinationDown(f"No full answer came in {DEADLINE_SECONDS} seconds.") from None


def _send_by_channel(delivery: Delivery) -> None:
    to = delivery.destination
    if to and not to.active:
        raise DeliveryError("The destination is switched off.")
    if not to or to.channel == Destination.Channel.EMAIL:
        _send_email(to.address if to else delivery.recipient, delivery)
    elif to.channel == Destination.Channel.SLACK:
        # Escaped, so that a reason cannot mention a channel or disguise a link.
        text = html.escape(f"{delivery.subject}\n{delivery.text}", quote=False)
        _post_json(to.address, json.dumps({"text": text}), {})
    else:
        _post_signed(to, delivery)


def _send_email(address: str, delivery: Delivery) -> None:
    if ".smtp." in settings.EMAIL_BACKEND and not settings.EMAIL_HOST:
        raise DeliveryError("Email is not set up. Set PREFIXLEDGER_EMAIL_HOST.")
    try:
        send_mail(delivery.subject, delivery.text, None, [address], html_message=delivery.html)
    except (SMTPDataError, SMTPRecipientsRefused):
        raise
    except OSError as error:
        raise DestinationDown(f"The mail server failed ({error}).") from None


def _post_signed(to: Destination, delivery: Delivery) -> None:
    data = {"summary": delivery.subject, **delivery.data}
    timestamp = delivery.created_at.isoformat()
    body = json.dumps({"type": delivery.event, "timestamp": timestamp, "data": data})
    message_id, now = f"msg_{delivery.message_id.hex}", clock.now()
    headers = {
        "webhook-id": message_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(to.secret).sign(message_id, now, body),
    }
    _post_json(to.address, body, headers)


def _post_json(url: str, body: str, headers: dict[str, str]) -> None:
    try:
        response = urllib3.request(
            "POST",
            url,
            body=body,
            headers={"Content-Type": "application/json", **headers},
            timeout=TIMEOUT,
            retries=False,
            redirect=False,
            preload_content=False,
        )
    except urllib3.exceptions.HTTPError as error:
        raise DestinationDown(f"The address did not answer ({type(error).__name__}).") from None
    response.close()
    if response.status >= 300:
        hint = " Redirects are not followed." if response.status < 400 else ""
        failure = DeliveryError if response.status in MESSAGE_REFUSALS else DestinationDown
        raise failure(f"The address answered {response.status}.{hint}")
