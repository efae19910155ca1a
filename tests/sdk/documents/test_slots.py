import re
import string

import jinja2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from prefixledger.cache.prompt import Prompt
from prefixledger.documents.document import Document
from prefixledger.errors import BadInput
from prefixledger.rendering import Renderer

VALUE = "<a & {{x}} ${x} {x} $$ \\1>"


def document_of(text, syntax, names, **more):
    variables = dict.fromkeys(names, "request")
    return Document.parse(
        {"syntax": syntax, "system": [{"text": text}], "variables": variables, **more}
    )


def render(text, syntax, values, **more):
    body = Renderer(document_of(text, syntax, values, **more), "anthropic").build(values)
    return "".join(part["text"] for part in body.get("system", []))


@pytest.mark.parametrize(
    ("syntax", "text", "expected"),
    [
        ("mustache", '{{x}} {{ x }} {{y}} {x} ${x} {"a": {}}', 'V V {{y}} {x} ${x} {"a": {}}'),
        ("dollar", "${x} $x $$x ${y} $y $5 {x} $", "V V $x ${y} $y $5 {x} $"),
        ("format", '{x} {{x}} {{{x}}} {y} {"a": 1}', 'V {x} {V} {y} {"a": 1}'),
        (
            "jinja",
            "{% if x %}{{ x }}{% endif %}{# x #} {% raw %}{{ x }}{% endraw %}\n",
            "V {{ x }}\n",
        ),
    ],
)
def test_only_declared_variables_are_filled_once_and_unescaped(syntax, text, expected):
    assert render(text, syntax, {"x": VALUE}) == expected.replace("V", VALUE)


@given(
    st.lists(st.sampled_from(["$", "$$", "${x}", "$x", "${y}", "{", "}", " ", "x", "é", "\r\n"]))
)
def test_dollar_agrees_with_pythons_template(pieces):
    text = "".join([">", *pieces])

    assert render(text, "dollar", {"x": VALUE}) == string.Template(text).safe_substitute(x=VALUE)


@given(st.lists(st.sampled_from(["{{", "}}", "{x}", "x", " ", "$", "\n"])))
def test_format_agrees_with_pythons_format(pieces):
    text = "".join([">", *pieces])

    assert render(text, "format", {"x": VALUE}) == text.format(x=VALUE)


def test_jinja_slots_are_where_a_variable_is_used_and_not_where_it_is_mentioned():
    text = "{# now #}{{ 'now' }}{{ a.now }}{% raw %}{{ now }}{% endraw %}\n {% include 'clock' %}"
    document = document_of(text, "jinja", ["now"], jinja={"templates": {"clock": "{{ now }}"}})

    place = Prompt.from_document(document).first_variable()

    assert (place.line, place.column) == (2, 2)


def test_jinja_names_leave_out_those_that_the_template_binds():
    text = (
        "{% for item in items %}{{ loop.index }}{{ item }}{% endfor %}{{ range(9**9**9) }}{{ now }}"
    )

    assert document_of(text, "jinja", []).engine.names(text) == ["items", "now"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{{ x.__class__.__mro__ }}", "unsafe"),
        ("{{ forgotten }}", "'forgotten' is undefined"),
        ("{% include 'absent' %}", "jinja.templates: 'absent'"),
    ],
)
def test_jinja_refuses_what_it_cannot_safely_render(text, message):
    with pytest.raises(BadInput, match=message):
        render(text, "jinja", {"x": "a"})


def versions(shared_data, name):
    paths = sorted((shared_data / "prompts" / name).glob("0*"))
    assert paths
    return [path.read_bytes().decode() for path in paths]


def test_real_format_prompts_render_as_python_formats_them(shared_data):
    for text in versions(shared_data, "browser-use-system"):
        assert render(text, "format", {"max_actions": 4}) == text.format(max_actions=4)


def test_real_dollar_prompts_render_as_their_own_engine_does(shared_data):
    options = {"variable_start_string": "${", "variable_end_string": "}"}
    options |= {"trim_blocks": True, "lstrip_blocks": True, "keep_trailing_newline": True}
    for text in versions(shared_data, "kimi-cli-system"):
        values = dict.fromkeys(re.findall(r"\$\{(\w+)\}", text), VALUE) | {"KIMI_OS": "Windows"}
        if "{%" in text:
            expected = jinja2.Environment(**options).from_string(text).render(values)
            assert render(text, "jinja", values, jinja=options) == expected
        else:
            assert render(text, "dollar", values) == string.Template(text).safe_substitute(values)


@pytest.mark.parametrize("name", ["openhands-system", "openhands-suffix"])
def test_real_jinja_prompts_render_as_jinja_does(shared_data, name):
    included = ("security_risk_assessment", "security_policy", "self_documentation")
    templates = {f"{name}.j2": f"Stands in for {name}.\n" for name in included}
    stock = jinja2.Environment(loader=jinja2.DictLoader(templates))
    options = {"templates": templates, "keep_trailing_newline": False}
    for text in versions(shared_data, name):
        values = dict.fromkeys(document_of(text, "jinja", []).engine.names(text), VALUE)
        lists = [key for key in values if key.endswith(("skills", "agents", "infos"))]
        values |= {key: [{"name": "a", "content": VALUE}] for key in lists}
        values["security_policy_filename"] = "security_policy.j2"

        assert render(text, "jinja", values, jinja=options) == stock.from_string(text).render(
            values
        )
