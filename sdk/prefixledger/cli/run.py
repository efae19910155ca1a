import logging
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from prefixledger.audit.report import format_count
from prefixledger.cli.audit import OUTPUT_FILE, show_audit, write_implied_document
from prefixledger.cli.output import echo
from prefixledger.client.recorder import Recorder
from prefixledger.client.remote import RegistryConnection
from prefixledger.errors import BadInput
from prefixledger.observe.exchange import Exchange
from prefixledger.observe.observer import Observer, read_label_variables
from prefixledger.observe.relay import Relay
from prefixledger.observe.relay_audit import LiveAudit
from prefixledger.observe.relay_routes import BEDROCK_NOTE, exempt_relay_from_proxy, find_routes

log = logging.getLogger("prefixledger")

_NO_REQUESTS = "No request reached the relay. The agent must take its provider's address from %s."
_SEND_SECONDS = 5  # With the recorder's own last try, this fits the 10 that Docker waits.
_AUDIT_SECONDS = 60
_THREAD_TURN_SECONDS = 0.0005  # With Python's 5 ms, reading one call would hold up the next.


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.argument("arguments", metavar="-- COMMAND...", nargs=-1, required=True)
@click.option("--document", type=OUTPUT_FILE, help="Write the document that the calls imply.")
@click.option("--prompt", type=int, help="The prompt for --document. The default is the busiest.")
def command(arguments: Sequence[str], document: Path | None, prompt: int | None) -> None:
    """Run an agent in any language, and observe its model calls.

    The calls pass through a relay on this machine. If PREFIXLEDGER_URL is set, their token counts
    go to that registry. If it is not, or with --document, their audit is printed to standard
    error. The exit status is the command's.
    """
    if not arguments[0]:
        raise BadInput("is empty", "COMMAND")
    if os.name != "posix":
        raise BadInput("`run` needs Linux or macOS. On Windows, use it inside WSL.")
    has_registry = bool(os.environ.get("PREFIXLEDGER_URL", "").strip())
    registry = RegistryConnection.from_env(timeout=10) if has_registry else None
    audit = LiveAudit() if document or not registry else None
    logging.basicConfig(format="prefixledger: %(message)s")

    def handle(exchange: Exchange) -> None:
        try:
            if audit:
                audit.add(exchange)
        finally:
            if registry and not exchange.is_reported:
                observer.record(exchange)

    observer = Observer(Recorder(registry, handle_sigterm=False), read_label_variables(), handle)
    status = _run_with_relay(arguments, observer)
    try:
        observer.flush(_SEND_SECONDS if registry else _AUDIT_SECONDS)
        if observer.dropped:
            log.warning("Skipped %s in all.", format_count(observer.dropped, "call"))
        if audit:
            _show_results(audit, document, prompt)
    except (BadInput, OSError) as error:
        log.error("%s", error)
    except Exception as error:  # Its text may quote a prompt.
        log.error("The audit failed with a %s.", type(error).__name__)
    sys.exit(status)


def _run_with_relay(arguments: Sequence[str], observer: Observer) -> int:
    from prefixledger.observe import relay_command  # Windows cannot import it.

    routes, notes = find_routes(os.environ, Path.cwd(), arguments)
    for note in notes:
        log.warning("%s", note)
    sys.setswitchinterval(_THREAD_TURN_SECONDS)
    relay_command.hold_signals()
    with Relay(routes, observer) as relay:
        environment = os.environ | relay.environment | exempt_relay_from_proxy(os.environ)
        environment |= relay.announcement
        try:
            pid = relay_command.start_command(arguments, environment)
        except OSError as error:
            echo(f"Error: could not run {arguments[0]}: {error.strerror}", err=True)
            sys.exit(127 if isinstance(error, FileNotFoundError) else 126)
        status = relay_command.wait_for_command(pid)
    if not relay.requests:
        log.warning(_NO_REQUESTS, " or ".join(relay.environment) or "a base-URL variable")
        if BEDROCK_NOTE not in notes:
            log.warning(BEDROCK_NOTE)
    return status


def _show_results(audit: LiveAudit, document: Path | None, prompt: int | None) -> None:
    report = audit.make_report()
    if report.calls:
        echo(err=True)
        show_audit(report, is_live=True)
    else:
        for note in ("No model call was completed, so there is nothing to audit.", *report.notes):
            echo(note, err=True)
    for reason, count in audit.unmeasured.items():
        echo(f"Left {format_count(count, 'call')} out of the hit rate: {reason}.", err=True)
    if document and report.agents:
        write_implied_document(report, prompt, document)
    elif document:
        echo(f"Did not write {document}, because no whole request was seen.", err=True)
