"""The exception that ends a request, and the checks that several APIs share."""

import re


class Refusal(Exception):
    def __init__(self, message, status=400):
        super().__init__(message)
        self.status = status


def refuse_if(condition, message, status=400):
    if condition:
        raise Refusal(message, status)


def check_ranges(settings, **ranges):
    for name, (low, high) in ranges.items():
        value = settings.get(name)
        refuse_if(
            value is not None and not (isinstance(value, int | float) and low <= value <= high),
            f"{name}: {value!r} is not a number between {low} and {high}.",
        )


def check_unsupported(settings, names, reason="with this model"):
    for name in names:
        refuse_if(settings.get(name) is not None, f"'{name}' is not supported {reason}.")


def check_tool_names(names, pattern):
    for name in names:
        refuse_if(not re.fullmatch(pattern, name), f"Tool name {name!r} must match {pattern}.")


def check_unique(values, what):
    refuse_if(len(set(values)) < len(values), f"{what} must be unique.")


def check_pairs(calls, results, path):
    """Check that `results` holds the id of each of `calls`, and no other id."""
    for call in calls:
        refuse_if(call not in results, f"{path}: the tool call {call} has no tool result after it.")
    for result in results:
        refuse_if(result not in calls, f"{path}: the tool result {result} answers no tool call.")
