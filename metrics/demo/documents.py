"""The prompts of an invented online shop. Their bulk is rules, multiplied out from short lists."""

from itertools import cycle, product
from typing import Any

DemoJson = dict[str, Any]

DISCLAIMER = (
    "You give information, and never legal, medical or financial advice.\n"
    "Do not ask for a password or a full card number, and do not repeat one."
)
STRICTER_DISCLAIMER = DISCLAIMER + "\nSay that you are an automated assistant when asked."

_GOODS = "tea,coffee,kettles,grinders,cups,filters,gift boxes,subscriptions,spare parts,books"
_TROUBLES = (
    "arrived damaged,never arrived,came late,was the wrong item,was charged twice,"
    "is missing a part,stopped working,was bought as a gift,is no longer wanted,fell in price"
)
_REMEDIES = (
    "look up the order, apologise once, and offer a replacement before a refund",
    "confirm the delivery address, then open a case with the carrier",
    "refund to the original payment method if it is within 30 days",
    "ask for one photograph, and send a return label without waiting for it",
    "offer store credit, and pass anything over $200 to a person",
    "check the warranty first, and say plainly what it does not cover",
    "quote the help centre's article, and link to it",
)
_AREAS = "billing,checkout,search,accounts,shipping,inventory,payments,notifications,reviews,tax"
_CHANGES = (
    "adds a migration,changes a public API,adds a dependency,touches a retry loop,reads user input,"
    "adds a background job,changes a cache key,removes a test,adds a feature flag,logs a request"
)
_CHECKS = (
    "check that it can be undone without losing data",
    "ask for a test that fails without it",
    "look for a query inside a loop, and name the index that each new query uses",
    "make sure that it is safe to run twice",
    "confirm that no secret or personal detail reaches a log",
    "ask the owning team to review it too",
    "check what happens when the other service is slow or down",
)


def _write_rules(form: str, subjects: str, cases: str, actions: tuple[str, ...], count: int) -> str:
    places = ("at home", "in the EU", "in North America", "elsewhere")
    situations = product(places, subjects.split(","), cases.split(","))
    return "\n".join(
        f"{number}. {form.format(*situation)}, {action}."
        for number, situation, action in zip(range(1, count + 1), situations, cycle(actions))
    )


def _write_policy(count: int) -> str:
    return _write_rules("If an order of {1} sent {0} {2}", _GOODS, _TROUBLES, _REMEDIES, count)


def _make_tool(name: str, description: str, *arguments: str) -> DemoJson:
    properties = {argument: {"type": "string"} for argument in arguments}
    schema = {"type": "object", "properties": properties, "required": list(arguments)}
    return {"name": name, "description": description, "input_schema": schema}


def _make_system(**sections: str) -> list[DemoJson]:
    return [{"name": name, "text": text} for name, text in sections.items()]


_LOOK_UP = _make_tool(
    "lookup_order", "Find an order, with its items and delivery status.", "number"
)
_SEARCH = _make_tool("search_articles", "Search the help centre and return five passages.", "query")

_LEGAL = {"include": "legal-disclaimer@1"}

DOCUMENTS: dict[str, DemoJson] = {
    "support-agent": {
        "model": "claude-sonnet-4-6",
        "cache": "long",
        "tools": [
            _LOOK_UP,
            _SEARCH,
            _make_tool(
                "issue_refund", "Refund some or all of an order.", "number", "amount", "reason"
            ),
            _make_tool("send_return_label", "Email a prepaid return label.", "number"),
            _make_tool(
                "hand_over", "Pass the conversation to a person, with a summary.", "summary"
            ),
        ],
        "system": [
            *_make_system(
                persona="You answer customers' questions about their orders.\nBe warm and brief.",
                policy=_write_policy(400),
            ),
            _LEGAL,
            *_make_system(storefront="You are speaking for the {{shop}} storefront."),
        ],
        "tail": "The time is {{now}}.",
        "variables": {"shop": "tenant", "now": "request"},
    },
    "code-reviewer": {
        "model": "claude-opus-4-8",
        "tools": [
            _make_tool("read_file", "Read a file at the commit under review.", "path"),
            _make_tool(
                "search_code", "Search the repository with a regular expression.", "pattern"
            ),
            _make_tool(
                "run_tests", "Run the tests under a folder and return the failures.", "path"
            ),
            _make_tool("comment", "Leave a review comment on a line.", "path", "line", "text"),
        ],
        "system": _make_system(
            role="You review pull requests.\nRaise only what would change the author's mind.",
            checklist=_write_rules("When a change to {1} {2}", _AREAS, _CHANGES, _CHECKS, 100),
            policy=_write_policy(200),
        ),
    },
    "help-search": {
        "model": "gpt-5.4",
        "tools": [_SEARCH],
        "system": [
            *_make_system(
                task="Answer from the help centre only.\nCite each article that you use.",
                articles=_write_policy(250),
            ),
            _LEGAL,
        ],
    },
    "ticket-triage": {
        "model": "claude-haiku-4-5",
        "cache": "long",
        "system": _make_system(
            task="Give each ticket a queue and an urgency from 1 to 4.\nAnswer in JSON.",
            examples=_write_policy(170),
        ),
        "messages": [
            {"role": "user", "text": "My kettle leaks and the party is tomorrow."},
            {"role": "assistant", "text": '{"queue": "returns", "urgency": 3}'},
        ],
    },
    "refund-auditor": {
        "model": "claude-sonnet-4-6",
        "tools": [_LOOK_UP],
        "system": _make_system(
            task="Check one refund against the policy.\nName the rule that allows or forbids it.",
            policy=_write_policy(400),
        ),
    },
    "shopping-guide": {
        "model": "gpt-5.6",
        "tools": [_make_tool("search_catalogue", "Find products in stock.", "query"), _SEARCH],
        "system": [
            *_make_system(
                persona="You help people choose tea and coffee.\nSuggest three things at most.",
                policy=_write_policy(150),
            ),
            _LEGAL,
        ],
    },
}
SHORTER_EXAMPLES = _write_policy(100)
