"""Rows of totals, from every way in to `/usage/billed`. All the counts are made up."""

from decimal import Decimal
from functools import partial

import pytest
import time_machine
from django.utils import timezone

from metrics.events import mappings, retention
from metrics.models import Batch, Bucket, Calibration, Event, Organisation
from metrics.rollups import pipeline
from tests.support.feed import MONDAY, SONNET, event, minute

pytestmark = pytest.mark.slow

START = int(MONDAY.timestamp())
ANTHROPIC = (
    "usage_date_utc,model_version,api_key,workspace,usage_type,context_window,"
    "usage_input_tokens_no_cache,usage_input_tokens_cache_write_5m,"
    "usage_input_tokens_cache_write_1h,usage_input_tokens_cache_read,usage_output_tokens,"
    "web_search_count,inference_geo,speed"
)
OPENAI = (
    "start_time,end_time,start_time_iso,num_model_requests,project_id,api_key_id,model,batch,"
    "input_tokens,output_tokens,input_cached_tokens,input_uncached_tokens,input_cached_text_tokens"
)
ROWS = "date,model,requests,prompt_tokens,cached_tokens,completion_tokens"


def anthropic(day="2026-12-21", key="shop", read=8000, model=SONNET, **more):
    cells = {"tier": "standard", "band": "≤ 200k", "searches": 0, "speed": ""} | more
    tier, band, searches, speed = cells.values()
    return f"{day},{model},{key},Default,{tier},{band},1000,1000,0,{read},100,{searches},,{speed}"


def openai(key="key_a", start=START, seconds=86_400, model="gpt-5.4"):
    counts = "1000000.0,0.0,800000.0,200000.0,800000.0"
    return f"{start},{start + seconds},,500.0,,{key},{model},False,{counts}"


@pytest.fixture
def load(feed):
    return lambda *lines, **options: feed.upload("\n".join(lines), **options)


def billed(feed, column="input_tokens", **options):
    values = [row[column] for row in feed.rows(path="/usage/billed", **options)]
    return [each and Decimal(each) for each in values] if column == "cost_usd" else values


def test_totals_are_voided_and_restored_with_their_batch(feed, load):
    load(ANTHROPIC, anthropic())
    batch = Batch.objects.get().pk
    feed.void(batch)
    pipeline.process_all()
    with time_machine.travel(timezone.now() + 2 * retention.BATCHES_KEPT):
        retention.purge_expired()
    assert billed(feed) == []
    feed.void(batch, "restore")
    assert billed(feed, "hit_rate") == [0.8]


def test_anthropics_export_is_read_as_totals(feed, load):
    result = load(ANTHROPIC, anthropic())
    assert (result["accepted"], result["totals"], result["refused"]) == (0, 1, 0)
    assert result["totals_hit_rate"] == 0.8
    assert (billed(feed, "hit_rate"), billed(feed, "requests")) == ([0.8], [None])
    assert billed(feed, "cost_usd") == [Decimal("0.01065")]
    assert not Event.objects.exists()


@pytest.mark.parametrize(
    ("cells", "usd"),
    [
        ({"tier": "batch"}, "0.005325"),
        ({"searches": 2}, "0.03065"),
        ({"model": "claude-opus-4-8", "speed": "fast"}, "0.0355"),
        ({"model": "claude-sonnet-4-5", "read": 3 * 10**9}, "900.00825"),
        ({"model": "claude-sonnet-4-5", "read": 10**6, "band": "> 200k"}, "0.61575"),
    ],
)
def test_an_exports_columns_decide_its_price_and_its_sum_does_not(feed, load, cells, usd):
    load(ANTHROPIC, anthropic(**cells))
    assert billed(feed, "cost_usd") == [Decimal(usd)]


def test_openais_export_is_read_as_totals_and_its_empty_days_are_passed_over(feed, load):
    result = load(OPENAI, openai(), f"{START + 86_400},{START + 2 * 86_400}" + "," * 11)
    assert (result["totals"], result["refused"]) == (1, 0)
    assert (billed(feed, "hit_rate"), billed(feed, "requests")) == ([0.8], [500])
    assert billed(feed, "cost_usd") == [Decimal("0.7")]
    assert "grouped by model" in load(OPENAI, openai(model=""))["refusals"][0]["reason"]


def test_a_row_of_many_requests_is_priced_by_their_mean_size(feed, load):
    load(ROWS, "2026-12-21,gpt-5.4,1000,10000000,0,0", "2026-12-21,gpt-5.5,2,1000000,0,0")
    assert billed(feed, "cost_usd") == [25, 10]


def test_one_request_is_a_call_unless_it_is_a_days_row(feed, load):
    load(ROWS, "2026-12-21T09:30:00Z,gpt-5.4,1,100,0,0", "2026-12-22,gpt-5.4,1,7,0,0")
    load(ROWS, "23.12.2026,gpt-5.4,1,20,0,0", "24.12.2026,gpt-5.4,,300,0,0")
    assert (feed.total["input_tokens"], billed(feed)) == (100, [327])


def test_totals_over_rest_stay_out_of_every_figure_of_the_events(feed):
    version = feed.release(-1, {"system": [{"name": "a", "text": "Tea. " * 2000}]}).version
    feed.send(event(0, version, written=4000), event(1, version, read=4000))
    before = feed.rows("version"), feed.misses, list(Calibration.objects.values())
    sums = event(2, version, uncached=10**7, requests=1000, id="monday")
    for _ in range(2):
        receipt = feed.send(sums)
        assert (receipt["accepted"], receipt["totals"]) == (1, 1)
    assert feed.api.get(f"/usage/batches/{receipt['batch']}").json()["status"] == "done"
    assert (feed.rows("version"), feed.misses, list(Calibration.objects.values())) == before
    assert billed(feed, "cost_usd", person=feed.cast.viewer) == [30]
    assert billed(feed, person=feed.cast.outsider) == []


def litellm_batch(tokens, models=("gpt-5.4",), call_type="aretrieve_batch"):
    return {
        "id": "batch_1",
        "call_type": call_type,
        "custom_llm_provider": "openai",
        "model": "our-alias",
        "startTime": minute(5).timestamp(),
        "prompt_tokens": tokens,
        "completion_tokens": 0,
        "hidden_params": {"batch_models": list(models), "batch_successful_requests": None},
    }


def test_a_finished_litellm_batch_counts_once_at_the_batch_price(feed):
    polls = [litellm_batch(0, call_type="acreate_batch"), litellm_batch(0), litellm_batch(10**7)]
    for payloads in (polls, polls[-1:]):
        receipt = feed.api.post("/usage/litellm", payloads).json()
        assert (receipt["accepted"], receipt["rejected"]) == (1, [])
        pipeline.process_all()
    assert (Decimal(feed.total["cost_usd"]), billed(feed)) == (Decimal("12.5"), [])


def test_a_batch_counts_for_its_prefix_and_caller_but_in_no_size_or_cause(feed):
    version = feed.release(-1, {"system": [{"name": "a", "text": "Tea. " * 2000}]}).version
    feed.send(event(0, version, written=4000), event(1, version, read=4000))
    before, sizes = feed.total, list(Calibration.objects.values())
    releases, misses = feed.rows("release"), feed.misses
    batch = litellm_batch(10**7, [SONNET]) | {"custom_llm_provider": "anthropic"}
    batch["hidden_params"]["batch_successful_requests"] = 900
    batch["metadata"] = {"user_api_key_team_alias": "nightly"}
    receipt = feed.api.post("/usage/litellm", [batch]).json()
    pipeline.process_all()
    mapping = {"kind": "caller", "value": "nightly", "prefix": "support"}
    assert feed.api.post("/mappings", mapping).json()["matched_calls"]
    pipeline.process_all()

    assert feed.column("caller", person=feed.cast.viewer)["nightly"] == 900
    assert Decimal(feed.total["cost_usd"]) - Decimal(before["cost_usd"]) == 15
    for figure in ("reuse_rate", "request_hit_rate", "avoidable_usd", "before_adoption_requests"):
        assert feed.total[figure] == before[figure]
    assert [row for row in feed.rows("release") if row["release"]] == releases
    assert (feed.misses, list(Calibration.objects.values())) == (misses, sizes)
    feed.void(receipt["batch"])
    pipeline.process_all()
    assert feed.total == before


@pytest.mark.parametrize(("tokens", "requests"), [(10**10, None), (2 * 10**9, 1)])
def test_a_batch_too_large_to_be_real_stays_among_the_totals(feed, tokens, requests):
    batch = litellm_batch(tokens)
    batch["hidden_params"]["batch_successful_requests"] = requests
    feed.api.post("/usage/litellm", [batch])
    pipeline.process_all()
    assert (feed.total["requests"], billed(feed)) == (0, [tokens])


def test_a_batch_of_several_models_has_no_price(feed):
    feed.api.post("/usage/litellm", [litellm_batch(10**7, ["claude-opus-4-1", "claude-opus-4-8"])])
    pipeline.process_all()
    assert (feed.total["cost_usd"], feed.total["unpriced_requests"]) == (None, 1)


def test_openais_batch_object_is_totals(feed):
    usage = {"input_tokens": 10**7, "input_tokens_details": {"cached_tokens": 0}}
    counts = {"total": 900, "completed": 900, "failed": 0}
    feed.send({"model": "gpt-5.4", "created_at": START, "usage": usage, "request_counts": counts})
    assert billed(feed, "cost_usd") == [Decimal("12.5")]


@pytest.mark.parametrize("lines", [(ANTHROPIC, anthropic()), (ROWS, "2026-12-21,m,9,10000,0,0")])
def test_loading_a_file_again_adds_nothing_and_may_give_it_a_prefix(feed, load, lines):
    for prefix in ("", "", "support"):
        load(*lines, prefix=prefix)
        assert (billed(feed), billed(feed, "prefix")) == ([10_000], [prefix or None])


@pytest.mark.parametrize("order", [1, -1])
def test_a_later_export_completes_the_last_day_of_an_earlier_one(feed, load, order):
    early = [anthropic("2026-12-20"), anthropic(read=3000)]
    for rows in [early, [anthropic(), anthropic("2026-12-22")]][::order]:
        load(ANTHROPIC, *rows)
    assert billed(feed) == [30_000]


def test_exports_by_hour_by_day_or_by_other_groups_are_not_added(feed, load):
    load(OPENAI, openai(seconds=3600), openai(start=START + 3600, seconds=3600))
    load(OPENAI, openai(), openai("key_b"))
    load(OPENAI, openai(key=""))
    load(ROWS, "2026-12-21,gpt-5.4-2026-03-05,9,10000,0,0")
    assert billed(feed) == [2_000_000]


def test_exports_of_other_keys_or_hours_are_added(feed, load):
    load(OPENAI, openai(seconds=3600))
    load(OPENAI, openai(start=START + 3600, seconds=3600))
    load(OPENAI, openai("key_b"))
    assert billed(feed) == [3_000_000]


def test_an_export_is_mapped_and_counts_as_the_bill_in_coverage(feed, load):
    load(ANTHROPIC, anthropic(), anthropic(key="other"))
    load(ROWS, "2026-12-21,m,9,10000,0,0")
    mappings.set_mapping(
        actor=feed.cast.admin.actor, kind="key", value="shop", prefix=feed.cast.prefix
    )
    assert billed(feed, person=feed.cast.viewer) == [10_000]
    span = {"from": minute(0).isoformat(), "to": minute(1440).isoformat()}
    assert feed.api.get("/usage/coverage", span).json()["share"] == 0.5


@pytest.mark.parametrize("lines", [(ANTHROPIC, anthropic()), (ROWS, "2026-12-21,m,9,10000,0,0")])
def test_a_csv_file_can_be_posted_and_posted_again(feed, lines):
    body = "\r\n".join([*lines, "a,short,row"]).encode("utf-8-sig")
    for _ in range(2):
        receipt = feed.api.generic("POST", "/api/v1/usage", body, "text/csv").json()
        assert (receipt["totals"], [each["line"] for each in receipt["rejected"]]) == (1, [3])
    assert billed(feed) == [10_000]


def test_an_id_replaces_only_the_totals_of_its_own_prefix_and_model(feed):
    feed.api.post("/prefixes", {"name": "other"})
    row = partial(event, id="monday", requests=2, prefix="support")
    feed.send(row(uncached=1), row(uncached=20, prefix="other"), row(uncached=300, model="m"))
    feed.send(row(uncached=4000))
    assert sorted(billed(feed)) == [20, 300, 4000]


def poll(provider, model, key, tokens):
    account = Organisation.objects.create(provider=provider, key_variable="KEY")
    counts = dict.fromkeys(("read", "written", "written_long", "output"), 0)
    names = {"provider": provider, "model": model, "key": key, "reported": True}
    hour = {"start": minute(0), "end": minute(60)}
    Bucket.objects.create(organisation=account, uncached=tokens, **names, **hour, **counts)


@pytest.mark.parametrize(("key", "tokens"), [("key_a", 1_000_000), ("key_b", 1_000_500)])
def test_openais_poll_and_export_are_added_if_their_keys_differ(feed, load, key, tokens):
    poll("openai", "gpt-5.4", key, 500)
    load(OPENAI, openai("key_a"))
    assert (billed(feed), billed(feed, "left_out_tokens")) == ([tokens], [0])


def test_a_poll_that_equals_an_export_leaves_nothing_out(feed, load):
    poll("anthropic", SONNET, "apikey_1", 10_000)
    load(ANTHROPIC, anthropic())
    assert (billed(feed), billed(feed, "left_out_tokens")) == ([10_000], [0])


def test_an_export_that_may_be_another_account_is_flagged_until_both_are_mapped(feed, load, client):
    poll("anthropic", SONNET, "apikey_1", 70_000)
    load(ANTHROPIC, anthropic())
    assert (billed(feed), billed(feed, "left_out_tokens")) == ([70_000], [10_000])
    client.force_login(feed.cast.admin.user)
    assert "leave out 10,000" in client.get("/admin/sources/?start=2026-12-21&end=2026-12-21").text
    feed.api.post("/prefixes", {"name": "other"})
    for key, prefix in (("apikey_1", "support"), ("shop", "other")):
        feed.api.post("/mappings", {"kind": "key", "value": key, "prefix": prefix})
    assert (billed(feed), billed(feed, "left_out_tokens")) == ([70_000, 10_000], [0, 0])


def test_the_sender_of_totals_with_no_prefix_sees_them_and_others_do_not(feed, client):
    row = event(uncached=2 * 10**6, read=8 * 10**6, requests=500)
    summary = feed.send(row, by=feed.cast.outsider)["totals_summary"]
    assert (summary["hit_rate"], Decimal(summary["cost_usd"])) == (0.8, Decimal("8.4"))
    for person, sees in ((feed.cast.outsider, True), (feed.cast.viewer, False)):
        client.force_login(person.user)
        assert ("$8.40" in client.get("/admin/").text) is sees
        assert bool(billed(feed, person=person)) is sees


@pytest.mark.parametrize("page", ["", "prefixes/support/", "reports/", "sources/", "usage/"])
def test_an_empty_page_points_to_an_old_export(feed, load, client, page):
    load(ANTHROPIC, anthropic("2026-03-02"), prefix="support")
    client.force_login(feed.cast.admin.user)
    assert "start=2026-03-02&amp;end=2026-03-02#totals" in client.get(f"/admin/{page}").text


def test_one_call_with_billions_of_searches_is_refused_but_totals_may_have_many(feed):
    call = event()
    call["usage"]["server_tool_use"] = {"web_search_requests": 2 * 10**9}
    receipt = feed.send(call, call | {"requests": 10**9})
    assert (receipt["totals"], feed.total["requests"]) == (1, 0)
    assert "more searches than one call" in receipt["rejected"][0]["reason"]


def test_a_former_owner_keeps_the_totals_of_its_time_and_sees_no_later_ones(feed):
    outsider = feed.cast.outsider
    feed.api.put("/teams/first", {"members": [outsider.user.username]})
    feed.api.put("/teams/second", {"members": [feed.cast.viewer.user.username]})
    feed.api.post("/prefixes", {"name": "moved", "owner": "first"})
    with time_machine.travel(minute(2 * 1440)):
        assert feed.api.patch("/prefixes/moved", {"owner": "second"}).status_code == 200
    row = partial(event, requests=5, prefix="moved")
    feed.send(row(0, uncached=10), row(3 * 1440, uncached=200))
    assert (billed(feed), billed(feed, person=outsider)) == ([210], [10])
