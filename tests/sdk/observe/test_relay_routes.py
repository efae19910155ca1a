"""Routes are checked as plain values. Nothing here opens a connection."""

import os

import pytest

from prefixledger.observe.relay_routes import BEDROCK_NOTE, exempt_relay_from_proxy, find_routes

GATEWAY = "https://gateway.example/v1"


@pytest.fixture
def find(monkeypatch, tmp_path):
    def find(*arguments, **environment):
        monkeypatch.setattr(os, "environ", environment)
        routes, notes = find_routes(environment, tmp_path / "agent", arguments)
        return {route.variable: route for route in routes}, " ".join(notes)

    (tmp_path / "agent").mkdir()
    return find


def test_unset_and_empty_variables_lead_to_the_defaults(find):
    routes, notes = find(OPENAI_BASE_URL=" ")

    assert {name: route.url.geturl() for name, route in routes.items()} == {
        "ANTHROPIC_BASE_URL": "https://api.anthropic.com",
        "OPENAI_BASE_URL": "https://api.openai.com/v1",
        "GOOGLE_GEMINI_BASE_URL": "https://generativelanguage.googleapis.com",
    }
    assert notes == ""


def test_the_relays_address_differs_only_in_its_scheme_and_host(find):
    route = find(OPENAI_BASE_URL="https://me:pw@gateway.example:8443/a/v1/?x=1")[0][
        "OPENAI_BASE_URL"
    ]

    assert route.make_relay_url(99) == "http://me:pw@127.0.0.1:99/a/v1/?x=1"
    assert route.origin == "https://gateway.example:8443"


@pytest.mark.parametrize("name", ["OPENAI_API_BASE", "AZURE_OPENAI_ENDPOINT"])
def test_a_default_never_overrides_another_variable(find, name):
    routes, _ = find(**{name: GATEWAY})

    assert routes[name].url.geturl() == GATEWAY
    assert "OPENAI_BASE_URL" not in routes


@pytest.mark.parametrize("file", [".env", "agent/.env", "agent/.env.local"])
@pytest.mark.parametrize("line", ["{}={}", "\ufeffexport {} = '{}'\r\n", 'A=1\n  {}="{}"'])
def test_a_default_never_overrides_a_dotenv_file(find, tmp_path, file, line):
    (tmp_path / file).write_text(line.format("OPENAI_BASE_URL", GATEWAY))

    routes, notes = find()

    assert set(routes) == {"ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"}
    assert f"OPENAI_BASE_URL is set only in {tmp_path / file}" in notes
    assert "OPENAI_BASE_URL" in find(OPENAI_BASE_URL=GATEWAY)[0]


@pytest.mark.parametrize(
    ("file", "command"),
    [
        ("bots/.env", "python bots/shop/main.py"),
        ("bots/.env", "bots/shop/main.py"),
        ("bots/shop/.env", "python -m bots.shop.main"),
        ("bots/shop/.env.local", "node bots/shop"),
        ("bots/live.env", "node --env-file=bots/live.env main.js"),
        ("bots/settings", "uv run --env-file bots/settings main.py"),
    ],
)
def test_a_default_never_overrides_a_file_that_the_command_leads_to(find, tmp_path, file, command):
    (tmp_path / "agent/bots/shop").mkdir(parents=True)
    (tmp_path / "agent/bots/shop/main.py").touch()
    (tmp_path / "agent" / file).write_text(f"OPENAI_BASE_URL={GATEWAY}")

    assert "OPENAI_BASE_URL" not in find(*command.split())[0]


@pytest.mark.parametrize("line", ["openai_base_url={}", "OPENAI_BASE_URL: {}"])
def test_a_default_never_overrides_another_spelling(find, tmp_path, line):
    (tmp_path / "agent/.env").write_text(line.format(GATEWAY))

    assert "OPENAI_BASE_URL" not in find()[0]


def test_a_default_never_overrides_a_variable_that_the_command_sets(find):
    routes, notes = find("sh", "-c", f"cd bots && OPENAI_API_BASE={GATEWAY} python main.py")

    assert "OPENAI_BASE_URL" not in routes
    assert "OPENAI_API_BASE is set only in the command" in notes


def test_a_default_never_overrides_an_anthropic_profile(find, tmp_path):
    (profiles := tmp_path / ".config/anthropic/configs").mkdir(parents=True)
    (profiles / "default.json").write_text("{}")
    assert "ANTHROPIC_BASE_URL" in find(HOME=str(tmp_path))[0]

    (profiles / "work.json").write_text(f'{{"base_url": "{GATEWAY}"}}')
    assert "ANTHROPIC_BASE_URL" not in find(HOME=str(tmp_path))[0]
    assert "ANTHROPIC_BASE_URL" not in find(ANTHROPIC_CONFIG_DIR=str(profiles.parent))[0]


def test_code_that_reads_a_variable_and_odd_arguments_set_nothing(find, tmp_path):
    (tmp_path / "agent/main.py").write_text('OPENAI_BASE_URL = os.environ["OPENAI_BASE_URL"]')

    assert len(find("python", "main.py", "", ".", "--", "/", "a long prompt " * 999)[0]) == 3


def test_comments_blanks_and_samples_set_nothing(find, tmp_path):
    (tmp_path / "agent/.env").write_text('# OPENAI_BASE_URL=x\nANTHROPIC_BASE_URL=""\nA=1')
    (tmp_path / "agent/.env.example").write_text("GEMINI_API_BASE=x")
    (tmp_path / ".env").mkdir()

    assert len(find()[0]) == 3


@pytest.mark.parametrize(
    ("url", "proxy", "reason"),
    [
        ("gateway.example/secret", "", "not an HTTP address"),
        ("https://me:secret@gateway.example:port", "", "not an HTTP address"),
        ("https://bedrock-mantle.us-east-1.api.aws/v1", "", "Bedrock's signature"),
        (GATEWAY, "socks5://me:secret@proxy.example", "not an HTTP proxy"),
    ],
)
def test_what_cannot_be_relayed_is_left_alone_with_a_note(find, url, proxy, reason):
    routes, notes = find(OPENAI_BASE_URL=url, ALL_PROXY=proxy)

    assert "OPENAI_BASE_URL" not in routes
    assert reason in notes
    assert "secret" not in notes


def test_bedrock_is_left_alone(find):
    routes, notes = find(AWS_ENDPOINT_URL_BEDROCK_RUNTIME=GATEWAY)

    assert (len(routes), notes) == (3, BEDROCK_NOTE)


def test_only_anthropics_own_address_gains_the_version_that_vercels_sdk_leaves_out(find):
    default = find()[0]["ANTHROPIC_BASE_URL"]
    chosen = find(ANTHROPIC_BASE_URL=GATEWAY)[0]["ANTHROPIC_BASE_URL"]

    assert default.complete_path(b"/messages") == b"/v1/messages"
    assert default.complete_path(b"/v1/messages?beta=true") == b"/v1/messages?beta=true"
    assert chosen.complete_path(b"/messages") == b"/messages"


@pytest.mark.parametrize(
    ("url", "settings", "proxy"),
    [
        (GATEWAY, {"HTTPS_PROXY": "proxy.example:3128"}, "http://proxy.example:3128"),
        (GATEWAY, {"all_proxy": "https://proxy.example"}, "https://proxy.example"),
        (GATEWAY, {"HTTP_PROXY": "proxy.example"}, None),
        (GATEWAY, {"HTTPS_PROXY": "proxy.example", "NO_PROXY": "a,.example"}, None),
        ("http://localhost:8080", {"HTTP_PROXY": "proxy.example"}, None),
    ],
)
def test_the_proxy_variables_are_followed(find, url, settings, proxy):
    route = find(OPENAI_BASE_URL=url, **settings)[0]["OPENAI_BASE_URL"]

    assert (route.proxy and route.proxy.geturl()) == proxy


@pytest.mark.parametrize(
    ("settings", "exempt"),
    [
        ({"NO_PROXY": "a"}, None),
        ({"HTTP_PROXY": "p"}, "127.0.0.1"),
        ({"HTTP_PROXY": "p", "NO_PROXY": "a"}, "a,127.0.0.1"),
        ({"HTTP_PROXY": "p", "no_proxy": "*"}, None),
    ],
)
def test_the_agent_reaches_the_relay_without_its_proxy(monkeypatch, settings, exempt):
    monkeypatch.setattr(os, "environ", settings)

    expected = {"no_proxy": exempt, "NO_PROXY": exempt} if exempt else {}
    assert exempt_relay_from_proxy(settings) == expected
