import pytest
from prometheus_client.parser import text_string_to_metric_families

from metrics.rollups import pipeline
from tests.support import rest


def scrape(client, person):
    page = client.get("/metrics", headers={"Authorization": f"Bearer {person.secret}"})
    return {each.name: each.samples for each in text_string_to_metric_families(page.text)}


def test_metrics_need_a_persons_token(client, cast):
    assert client.get("/metrics").status_code == 401
    as_agent = {"Authorization": f"Bearer {cast.agent.secret}"}
    assert client.get("/metrics", headers=as_agent).status_code == 403


def test_metrics_give_the_lag_and_then_the_hit_rate_by_release(client, cast):
    release = cast.release("Be brief.")
    cast.agent.api.post("/usage", rest.events(release.version.digest, "call", 3))
    waiting = scrape(client, cast.admin)
    assert waiting["prefixledger_ingest_lag_seconds"][0].value > 0
    assert waiting["prefixledger_batches_waiting"][0].value == 1

    pipeline.process_all()
    done = scrape(client, cast.viewer)
    assert done["prefixledger_ingest_lag_seconds"][0].value == 0
    hour, week = done["prefixledger_hit_rate"]
    assert hour.value == week.value == pytest.approx(2000 / 2400)
    assert (hour.labels["prefix"], hour.labels["release"]) == ("support", str(release.pk))
    assert scrape(client, cast.outsider)["prefixledger_hit_rate"] == []
