import pytest

from metrics.calibration.sizes import SampledCall, SizeEstimate, measure_history_share, measure_size
from metrics.models import Calibration
from prefixledger.cache.rules import get_rule
from prefixledger.documents.document import Document
from prefixledger.documents.slots import Rate
from tests.support.feed import SONNET, event

PLAIN = SizeEstimate(get_rule(SONNET), lifetime=300, estimate=4000)
READS = [
    SampledCall(0, 0, 5400, 0, 1),
    SampledCall(1, 4992, 5400, 0, 1),
    SampledCall(2, 5120, 5900, 0, 1),
]


@pytest.mark.parametrize(
    ("sample", "layout", "expected"),
    [
        ([SampledCall(0, 0, 5400, 5200), SampledCall(999, 3000, 5400, 2000)], PLAIN, (5000, True)),
        (READS, PLAIN, (4992, True)),
        (READS, PLAIN._replace(fastest=Rate.TENANT), (4992, True)),
        (READS, PLAIN._replace(fastest=Rate.REQUEST), (4000, False)),
        ([SampledCall(0, 0, 3000, 0), SampledCall(999, 64, 3000, 0)], PLAIN, (3000, False)),
        (
            [SampledCall(0, 0, 500, 0), SampledCall(9, 0, 1500, 1400)],
            PLAIN._replace(estimate=300),
            (300, False),
        ),
    ],
)
def test_a_version_is_as_large_as_its_first_calls_show(sample, layout, expected):
    assert measure_size(sample, layout) == expected


def test_the_history_share_comes_from_hits_alone():
    sample = [
        SampledCall(0, 0, 9000, 5000),
        SampledCall(1, 5000, 6000, 0),
        SampledCall(2, 6000, 8000, 0),
    ]
    assert measure_history_share(sample, 5000) == 0.25
    assert measure_history_share(sample[:1], 5000) is None


def test_a_clock_spoils_what_follows_the_last_cache_point_ahead_of_it():
    half = "Answer briefly and kindly. " * 500
    sections = [{"name": "rules", "text": half}, {"name": "clock", "text": half + "{{now}}"}]
    document = Document.parse({"system": sections, "variables": {"now": "request"}})
    assert SizeEstimate.from_document(document, SONNET).stable_share == pytest.approx(0.5, abs=0.01)
    assert SizeEstimate.from_document(document, "gpt-4.1").stable_share == pytest.approx(
        1, abs=0.01
    )


def test_only_the_first_200_calls_count_and_a_late_one_rebooks_the_rest(feed):
    version = feed.release(0, "You sell tea.").version
    feed.send(*(event(60 * n, version, written=5000 if n < 201 else 3000) for n in range(1, 203)))
    assert Calibration.objects.get().tokens == 5000
    feed.send(event(1, version, written=2000))
    assert feed.misses == {"release": 2000, "expired": 202 * 2000}


def test_a_version_that_never_caches_is_sized_like_the_last_one_measured(feed):
    document = {"system": [{"name": "rules", "text": "Answer briefly and kindly. " * 300}]}
    cached, never = (feed.cast.save(document | {"cache": cache}) for cache in ("short", "none"))
    feed.send(event(1, never, uncached=9000))
    feed.send(event(0, cached, written=2500))
    assert feed.misses["not_marked"] == 2500
