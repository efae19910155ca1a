"""The library's reference has a section for each public name, which mentions all of its parts."""

import inspect
import re
from importlib import import_module
from typing import Unpack, get_args, get_origin

import pytest

import prefixledger
from prefixledger.client.events import CallLabels
from prefixledger.prices import ListPrice, RateCard
from prefixledger.rendering import Renderer
from tests.docs.pages import PAGES, ROOT

PAGE = (ROOT / "docs/reference/library.md").read_text()
SECTIONS = dict(re.findall(r"(?ms)^#+ `?([^`\n]+)`?\n(.*?)(?=^#|\Z)", PAGE))


def list_members(kind):
    return {name for name in dir(kind) if not name.startswith("_")} - set(dir(Exception))


def list_arguments(function):
    names = set()
    for name, parameter in inspect.signature(function).parameters.items():
        hint = parameter.annotation
        if get_origin(hint) is Unpack and get_args(hint) != (CallLabels,):
            names |= set(get_args(hint)[0].__annotations__)
        else:
            names.add(name)
    return names - {"self", "args", "kwargs"}


def list_sections():
    """Each heading that the page needs, with the names that must appear under it."""
    for name in sorted({*prefixledger.__all__} - {"AsyncClient"}):
        kind = getattr(prefixledger, name)
        if inspect.isfunction(kind):
            yield name, list_arguments(kind)
            continue
        members = {member: getattr(kind, member) for member in list_members(kind)}
        methods = {member: value for member, value in members.items() if callable(value)}
        yield name, list_arguments(kind.__init__) | (members.keys() - methods.keys())
        for member, method in sorted(methods.items()):
            yield f"{name}.{member}", list_arguments(method)
    manual = "".join(page.read_text() for page in PAGES)
    for module, names in sorted({*re.findall(r"from (prefixledger\.\S+) import (.+)", manual)}):
        for name in names.split(", "):
            yield name, list_arguments(getattr(import_module(module), name))
    yield "Labels", set(CallLabels.__annotations__)
    yield "Renderer.build", list_arguments(Renderer.build)
    yield "ListPrice.rates", list_arguments(ListPrice.rates)
    yield "RateCard", set(RateCard._fields)


@pytest.mark.parametrize(
    ("heading", "names"), [pytest.param(*each, id=each[0]) for each in list_sections()]
)
def test_every_public_name_and_argument_is_described(heading, names):
    assert {name for name in names if f"`{name}`" not in SECTIONS[heading]} == set()


def test_the_async_client_takes_what_the_client_takes():
    def describe(kind):
        members = {name: getattr(kind, name) for name in {"__init__", *list_members(kind)}}
        return {name: callable(each) and list_arguments(each) for name, each in members.items()}

    assert "AsyncClient" in SECTIONS
    assert describe(prefixledger.AsyncClient) == describe(prefixledger.Client)
