import pytest

from prefixledger.cache.rules import RULES_VARIABLE, get_rule
from prefixledger.errors import BadInput


@pytest.mark.parametrize(
    ("model", "engine", "minimum", "step"),
    [
        ("claude-sonnet-4-6", "breakpoint", 1024, 1),
        ("claude-haiku-4-5-20251001", "breakpoint", 4096, 1),
        ("claude-3-5-haiku-latest", "breakpoint", 2048, 1),
        ("claude-opus-4-7", "breakpoint", 2048, 1),
        ("us.anthropic.claude-opus-4-7-v1:0", "breakpoint", 4096, 1),
        ("arn:aws:bedrock:x:1:inference-profile/eu.anthropic.claude-opus-5", "breakpoint", 512, 1),
        ("claude-opus-4-5@20251101", "breakpoint", 4096, 1),
        ("anthropic/claude-4.6-sonnet-20260217", "breakpoint", 1024, 1),
        ("us.amazon.nova-lite-v1:0", "breakpoint", 1024, 1),
        ("openai/gpt-5.6-sol", "breakpoint", 1024, 1),
        ("gpt-6.2-sol", "breakpoint", 1024, 1),
        ("gpt-5.5", "step", 1024, 2048),
        ("GPT-4o-mini-2024-07-18", "step", 1024, 128),
        ("models/gemini-2.5-flash", "step", 2048, 1),
        ("gemini-3.8-flash", "step", 4096, 1),
        ("vertex_ai/gemini-3.8-flash", "step", 6144, 1),
    ],
)
def test_a_known_model_is_found_by_any_of_its_ids(model, engine, minimum, step):
    rule = get_rule(model)
    assert (rule.engine, rule.minimum, rule.step) == (engine, minimum, step)
    assert not rule.assumed
    assert (rule.assumption is not None) == ("gemini" in model)


@pytest.mark.parametrize("model", ["acme-1", "claude-opus-9", "claude-next", "gpt-7", "gemini-9"])
def test_an_unknown_model_gets_a_stated_assumption(model):
    assert f"The cache of {model} is not known: assumed" in get_rule(model).assumption


def test_an_unknown_model_on_an_api_with_markers_is_assumed_to_need_them():
    assert get_rule("profile/x7k2", "bedrock-converse").needs_marker
    assert not get_rule("profile/x7k2", "openai-chat").needs_marker


def test_lifetimes_are_spelled_as_markers_want_them():
    assert [get_rule("claude-opus-5").ttl(cache) for cache in ("short", "long")] == ["5m", "1h"]
    assert [get_rule("gpt-6-sol").ttl(cache) for cache in ("short", "long")] == ["30m", "12h"]
    assert get_rule("gpt-4o").ttl("long") is None


@pytest.fixture
def own_rules(tmp_path, monkeypatch):
    monkeypatch.setenv(RULES_VARIABLE, str(tmp_path / "rules.toml"))
    return tmp_path / "rules.toml"


def test_a_teams_rules_come_first_even_from_a_windows_editor(own_rules):
    own_rules.write_bytes(
        b'\xef\xbb\xbf[[rules]]\r\nmodels = ["Acme.*", "claude-opus-5"]\r\n'
        b'like = "automatic"\r\nstep = 16\r\n'
    )
    assert get_rule("acme.m1").step == get_rule("anthropic/claude-opus-5").step == 16
    assert get_rule("acme.m1").assumption is None
    assert get_rule("claude-sonnet-5").needs_marker


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("[[rules]\n", "line 1"),
        ('[[rules]]\nmodels = ["a"]\nlike = "nothing"', "rule 1: `like` must be one of"),
        ('[[rules]]\nmodels = ["a"]\nlike = "claude"\nstep = 0', "rule 1: .*step"),
        ('[[rules]]\nmodels = ["a"]\nlike = "claude"\nminimun = 1', "rule 1: .*minimun"),
        ('[[rules]]\nlike = "claude"', "rule 1: .*models"),
        (None, "No such file"),
    ],
)
def test_a_faulty_table_is_refused_with_its_place(own_rules, text, complaint):
    if text:
        own_rules.write_text(text)
    with pytest.raises(BadInput, match=complaint):
        get_rule("a")
