"""/metrics. Everything is read from the database, so every web process gives the same figures."""

from collections.abc import Iterator
from datetime import timedelta

from django.http import HttpResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import GaugeMetricFamily

from metrics.models import Batch
from metrics.receiving import sources
from metrics.rollups import figures, pipeline
from registry import clock
from registry.access import Actor
from registry.api.base import ApiRequest, ApiView

WINDOWS = {"1h": timedelta(hours=1), "7d": timedelta(days=7)}
GROUP_BY = ("prefix", "environment", "release", "model")
FIGURES = {
    "hit_rate": "Tokens read from the cache, over all input tokens.",
    "reuse_rate": "Tokens read from the cache, over the tokens that could have been.",
    "read_tokens": "Input tokens read from the cache.",
    "input_tokens": "Input tokens: uncached, read and written together.",
    "requests": "Model calls.",
    "cost_usd": "What the calls that have a price cost.",
    "unpriced_requests": "Calls with no known price, which the cost leaves out.",
    "unreported_requests": "Calls with no cache fields, which the hit rate counts as uncached.",
}


class PrometheusView(ApiView):
    schema = None

    def get(self, request: ApiRequest) -> HttpResponse:
        return HttpResponse(generate_latest(GaugeCollector(request.actor)), CONTENT_TYPE_LATEST)


class GaugeCollector:
    def __init__(self, actor: Actor) -> None:
        self.actor = actor

    def collect(self) -> Iterator[GaugeMetricFamily]:
        yield from self._collect_ingest_gauges()
        yield from self._collect_release_gauges()

    def _collect_ingest_gauges(self) -> Iterator[GaugeMetricFamily]:
        waiting = pipeline.list_waiting().count()
        set_aside = Batch.objects.filter(Batch.SET_ASIDE).count()
        lag = sources.measure_lag().total_seconds()
        for name, meaning, value in (
            ("ingest_lag_seconds", "Age of the oldest batch that is not yet in the figures.", lag),
            ("batches_waiting", "Batches acknowledged and not yet stored.", waiting),
            ("batches_set_aside", "Batches that kept failing.", set_aside),
        ):
            yield GaugeMetricFamily(f"prefixledger_{name}", meaning, value)

    def _collect_release_gauges(self) -> Iterator[GaugeMetricFamily]:
        rows = [
            ([window, *(str(row[key] or "") for key in GROUP_BY)], row)
            for window, length in WINDOWS.items()
            for row in figures.query_hit_rate(self.actor, GROUP_BY, start=clock.now() - length)
        ]
        for name, meaning in FIGURES.items():
            gauge = GaugeMetricFamily(f"prefixledger_{name}", meaning, labels=["window", *GROUP_BY])
            for labels, row in rows:
                if row[name] is not None:
                    gauge.add_metric(labels, float(row[name]))
            yield gauge
