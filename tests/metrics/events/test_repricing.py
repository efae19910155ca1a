"""Own prices and loaded price lists, over REST and in the admin."""

import json
from datetime import date, timedelta
from decimal import Decimal

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client

from metrics.events import price_effects, price_lists, repricing
from metrics.models import PendingRebuild, Price
from metrics.rollups import pipeline
from prefixledger.prices.price_lists import get_bundled_list
from registry.models import AuditEntry
from tests.support.feed import SONNET, event
from tests.support.price_lists import make_price_list

DISCOUNT = {"model": SONNET, "since": "2026-12-01", "input": "2.4", "output": "12"}
USUAL = {"uncached": 1000, "read": 8000, "written": 1000, "output": 100}


def costs(feed, by="caller"):
    pipeline.process_all()
    return {key: usd and Decimal(usd) for key, usd in feed.column(by, "cost_usd").items()}


def set_price(feed, path="/prices", **body):
    answer = feed.api.post(path, DISCOUNT | body)
    assert answer.status_code in (200, 201), answer.content
    return answer.json()


@pytest.fixture
def admin(cast):
    client = Client()
    client.force_login(cast.admin.user)
    return client


@pytest.mark.parametrize(
    ("model", "rates", "tariff"),
    [
        (SONNET, ("2.4", "12"), {"service_tier": "batch", "inference_geo": "us"}),
        ("claude-opus-4-8", ("4", "20"), {"speed": "fast"}),
        ("gpt-5.4", ("2", "12"), {"service_tier": "priority"}),
    ],
)
def test_a_discount_on_input_and_output_takes_a_fifth_off_every_call(feed, model, rates, tariff):
    special, long_write = (event(model=model, caller=name, **USUAL) for name in ("tariff", "1h"))
    special["usage"] |= tariff
    long_write["usage"]["cache_creation"] = {"ephemeral_1h_input_tokens": 1000}
    large = event(model=model, caller="large", uncached=300_000)
    feed.send(event(model=model, caller="usual", **USUAL), special, long_write, large)
    before = costs(feed)
    saved = set_price(feed, model=model, input=rates[0], output=rates[1])
    after = costs(feed)
    assert after == {caller: usd * Decimal("0.8") for caller, usd in before.items()}
    assert (saved["matched_calls"], saved["warning"], saved["read"]) == (4, None, None)
    assert Decimal(saved["cost_before_usd"]) == sum(before.values())
    assert Decimal(saved["cost_after_usd"]) == sum(after.values())


def test_an_own_price_keeps_fees_and_prices_every_tariff_of_an_unlisted_model(feed):
    searched = event(uncached=0, caller="search")
    searched["usage"]["server_tool_use"] = {"web_search_requests": 1}
    calls = [
        event(model="acme-1", read=10**6, uncached=0, caller=tier, service_tier=tier)
        for tier in ("default", "priority", "batch")
    ]
    feed.send(searched, *calls)
    set_price(feed)
    assert set_price(feed, model="acme-1", input="2")["unpriced_before"] == 3
    assert costs(feed) == {"search": Decimal("0.01"), "default": 2, "priority": 2, "batch": 1}


def test_a_preview_saves_nothing_and_stops_at_the_next_own_price(feed, monkeypatch):
    feed.send(*(event(day * 1440, **USUAL) for day in range(4)))
    set_price(feed, since="2026-12-24")
    monkeypatch.setattr(price_effects, "SAMPLE_CALLS", 2)
    effect = set_price(feed, "/prices/preview")
    assert (effect["matched_calls"], effect["sampled_calls"]) == (3, 2)
    assert (effect["cost_before_usd"], effect["cost_after_usd"]) == ("0.0213", "0.01704")
    assert (effect["rates_before"]["read"], effect["rates_after"]["read"]) == ("0.3", "0.24")
    assert Price.objects.count() == 1


def test_a_price_that_matches_no_call_says_so_and_offers_the_names_seen(feed, admin):
    feed.send(event(model="gpt-5.4", uncached=9000), event(), event(model="sums", requests=5))
    saved = set_price(feed, model="Claude Sonnet 4.6")
    assert (saved["matched_calls"], saved["seen_models"][0]) == (0, SONNET)
    assert SONNET in saved["warning"]
    assert "other days" in set_price(feed, since="2026-12-30")["warning"]
    assert set_price(feed, model="sums")["warning"] is None

    page = admin.post("/admin/prices/new/", DISCOUNT | {"model": "sonnet"}, follow=True)
    [message] = page.context["messages"]
    assert (message.level_tag, SONNET in message.message) == ("warning", True)


def test_the_form_starts_from_todays_rates_and_shows_the_effect_first(feed, admin):
    feed.send(event(**USUAL))
    assert admin.get("/admin/prices/new/").context["offered"] == [SONNET]
    initial = admin.get("/admin/prices/new/", {"model": SONNET}).context["form"].initial
    rates = [initial[kind] for kind in ("input", "read", "write", "write_long", "output")]
    assert rates == ["3", "0.3", "3.75", "6", "15"]
    page = admin.post("/admin/prices/new/", DISCOUNT | {"preview": ""})
    assert "(-20%)" in page.text
    assert "the read rate does not" not in page.text
    page = admin.post("/admin/prices/new/", initial | DISCOUNT | {"preview": ""})
    assert "the read rate does not" in page.text
    assert not Price.objects.exists()
    assert "Calls that match: 1." in admin.post("/admin/prices/new/", DISCOUNT, follow=True).text


def test_a_loaded_list_reprices_what_it_changes_until_it_is_removed(feed):
    models = (SONNET, "claude-next", "gpt-5.4")
    feed.send(*(event(n * 60, model=model, uncached=10**5) for n, model in enumerate(models)))
    listed = costs(feed, "model")
    answer = feed.api.put(
        "/price-list", make_price_list(claude_next=70, claude_sonnet_4_6=20)
    ).json()
    assert (answer["in_use"], answer["repriced_models"]) == ("loaded", ["claude-next", SONNET])
    assert sum(len(row.quarters) for row in PendingRebuild.objects.all()) == 2
    price_lists._parsed.clear()  # As in a process that did not receive the list.
    assert costs(feed, "model") == listed | {"claude-next": 7, SONNET: 2}

    assert feed.api.delete("/price-list").json()["in_use"] == "bundled"
    assert costs(feed, "model") == listed
    assert feed.api.delete("/price-list").status_code == 404
    entries = AuditEntry.objects.filter(action__startswith="price").order_by("pk")
    assert [entry.action for entry in entries] == ["price.list_loaded", "price.list_removed"]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ({"gpt-5": {"input_cost_per_token": 1}}, "not the data.json"),
        ([{"id": "acme", "name": "Acme"}], "0.api_pattern: Field required"),
        ([], "no dates"),
        (make_price_list(claude_next=-1), "claude-next: a rate is not between"),
        (make_price_list(claude_next="free"), "not the data.json"),
        (make_price_list("2026-01-01"), "older than the one in use"),
        (make_price_list("2099-01-01"), "in the future"),
    ],
)
def test_a_bad_list_is_refused_and_changes_nothing(feed, content, reason):
    assert reason in feed.api.put("/price-list", content).json()["detail"]
    assert feed.api.get("/price-list").json()["loaded"] is None


@pytest.mark.parametrize(("days", "in_use"), [(-1, "loaded"), (0, "bundled"), (1, "bundled")])
def test_an_upgrade_that_brings_a_newer_list_replaces_the_loaded_one(
    feed, monkeypatch, days, in_use
):
    feed.api.put("/price-list", make_price_list(claude_sonnet_4_6=20))
    feed.send(event(uncached=10**5, caller="shop"))
    bundled = get_bundled_list()
    monkeypatch.setattr(price_lists, "BUNDLED_VERSION", "99")
    monkeypatch.setattr(bundled, "as_of", bundled.as_of + timedelta(days))
    repricing.remove_superseded_list()
    assert feed.api.get("/price-list").json()["in_use"] == in_use
    assert costs(feed) == {"shop": 2 if in_use == "loaded" else Decimal("0.3")}


def test_the_admin_shows_the_ages_and_loads_a_list(feed, admin, time_machine):
    as_of = get_bundled_list().as_of
    assert as_of >= date(2026, 12, 21)
    time_machine.move_to(as_of + timedelta(days=90))
    admin.force_login(feed.cast.admin.user)
    page = admin.get("/admin/prices/").text
    assert all(text in page for text in ("90 days ago", "may be out of date", "The cache rules"))

    text = json.dumps(make_price_list(as_of + timedelta(days=85)))
    file = SimpleUploadedFile("data.json", text.encode("utf-8-sig"))
    page = admin.post("/admin/prices/list/load/", {"file": file}, follow=True).text
    assert ("5 days ago" in page, "may be out of date" in page) == (True, False)
    assert "90 days ago" in admin.post("/admin/prices/list/remove/", follow=True).text
