import pytest

from metrics.models import Alert, Verdict
from metrics.watch import trends, verdicts
from registry import clock
from registry.models import Delivery
from registry.prompts import fragments, prefixes
from tests.metrics.reports.test_weekly import CLOCK, RULES, STABLE, warm
from tests.support.cast import sections
from tests.support.feed import event, minute

pytestmark = pytest.mark.slow

REWORDED = sections(persona="Hello.\nBe very kind.", rules=RULES)


@pytest.fixture
def control(feed):
    release = feed.release(0, STABLE)
    feed.send(*warm(release.version, 0, 300))
    return release


@pytest.fixture
def opted_in(cast):
    prefixes.set_policy(actor=cast.owner.actor, prefix=cast.prefix, auto_rollback=True)


def outcome(feed, release, *events):
    feed.send(*events)
    verdicts.judge_due_releases()
    return Verdict.objects.get(release=release).outcome


def spoiled(release, count=30, start=300, **labels):
    return [event(start + n, release.version, written=6000, **labels) for n in range(count)]


def test_a_worse_release_alerts_its_owners_once_and_stays(feed, cast, control):
    release = feed.release(300, CLOCK)
    assert outcome(feed, release, *spoiled(release)) == "worse"
    assert outcome(feed, release, *spoiled(release, start=400)) == "worse"
    message = Delivery.objects.get(event="watch.worse")
    assert message.recipient == "owner@example.com"
    assert "reuse rate 0% over 30 units, against 100% over 299" in message.text
    assert cast.environment().live == release
    listed = cast.viewer.api.get("/prefixes/support/verdicts").json()["results"]
    assert [(row["release"], row["outcome"]) for row in listed] == [(release.pk, "worse")]
    assert cast.viewer.api.get("/alerts").json()["results"][0]["prefix"] == "support"
    assert cast.outsider.api.get("/alerts").json()["results"] == []


@pytest.mark.parametrize("canary", [None, 10])
def test_a_prefix_that_opted_in_is_rolled_back(feed, cast, control, opted_in, canary):
    release = feed.release(300, CLOCK, canary=canary)
    outcome(feed, release, *spoiled(release))
    production = cast.environment()
    assert (production.live.version, production.canary) == (control.version, None)
    assert production.live.reason.startswith("The watch judged release 2. Worse")
    assert Alert.objects.get().subject.endswith("was rolled back")


def test_a_fragments_update_is_never_taken_back_automatically(feed, cast, control, opted_in):
    fragment = fragments.create_fragment(actor=cast.editor.actor, name="legal")
    fragments.save_version(
        actor=cast.editor.actor, fragment=fragment, text="No advice.", message="First"
    )
    release = feed.release(300, CLOCK | {"system": [*CLOCK["system"], {"include": "legal@1"}]})
    assert outcome(feed, release, *spoiled(release)) == "worse"
    assert cast.environment().live == release
    assert "would take back legal@1" in Alert.objects.get().text


def test_a_later_canary_is_not_aborted_for_the_live_releases_fault(feed, cast, control, opted_in):
    release = feed.release(300, CLOCK)
    canary = feed.release(400, REWORDED, canary=10)
    assert outcome(feed, release, *spoiled(release)) == "worse"
    assert cast.environment().canary == canary


def test_a_release_that_was_already_replaced_is_judged_but_not_acted_on(
    feed, cast, control, opted_in
):
    release = feed.release(300, CLOCK)
    mended = feed.release(400, REWORDED)
    with clock.freeze_time(minute(500)):
        assert outcome(feed, release, *spoiled(release)) == "worse"
        assert outcome(feed, mended, *warm(mended.version, 400)) == "better"
    assert cast.environment().live == mended
    assert not Alert.objects.exists()


def test_a_harmless_release_is_the_same_once_there_is_enough_data(feed, control):
    release = feed.release(300, REWORDED)
    calls = warm(release.version, 300)
    assert outcome(feed, release, *calls[:4]) == "too_little_data"
    assert outcome(feed, release, *calls[4:]) == "same"


@pytest.mark.parametrize("kept", [0, 2000])
def test_calls_that_start_together_are_warm_up(feed, control, kept):
    release = feed.release(300, REWORDED)
    usage = {"read": kept, "written": 6000 - kept}
    together = [event(300 + n / 1000, release.version, **usage) for n in range(50)]
    assert outcome(feed, release, *together, *warm(release.version, 302)[1:]) == "same"


def test_a_fall_on_a_busy_prefix_is_caught_within_its_first_minute(feed, control):
    release = feed.release(300, REWORDED)
    calls = [
        event(300 + n / 600, release.version, **{"read" if n % 5 else "written": 6000})
        for n in range(200)
    ]
    assert outcome(feed, release, *calls) == "worse"


def test_misses_with_no_known_cause_count_after_warm_up(feed, control):
    release = feed.release(300, REWORDED)
    assert outcome(feed, release, *spoiled(release)) == "worse"


def test_a_small_canary_is_allowed_its_colder_cache(feed, control):
    canary = feed.release(300, REWORDED, canary=2)
    seldom = [call for n in range(60) for call in warm(canary.version, 300 + n * 20, 2)]
    assert outcome(feed, canary, *seldom) == "same"


def test_a_release_that_trims_the_prefix_is_not_worse_though_it_reuses_nothing(feed, control):
    release = feed.release(300, sections(persona="Be brief. " * 40))
    calls = [event(300 + n, release.version, uncached=500) for n in range(100)]
    assert outcome(feed, release, *calls) == "same"
    assert Verdict.objects.get().reuse_rate == 0


def test_a_conversation_is_one_unit(feed, control):
    release = feed.release(300, REWORDED)
    assert outcome(feed, release, *spoiled(release, conversation="c")) == "too_little_data"
    assert Verdict.objects.get().units == 1


def alerts(at):
    with clock.freeze_time(minute(at)):
        trends.check_trends()
        trends.check_trends()
    return list(Alert.objects.values_list("subject", flat=True))


def test_a_drop_with_no_release_is_told_once_with_its_cause(feed, control):
    feed.send(*(event(360 + n / 5, control.version, read=6000) for n in range(300)))
    assert alerts(420) == []
    feed.send(*(event(420 + n / 5, control.version, written=6000, drift=True) for n in range(300)))
    assert alerts(480) == ["support: reuse rate fell from 100% to 0% with no release"]
    assert Alert.objects.get().text.endswith("was drift.")


def test_a_drop_that_a_release_brought_is_left_to_its_verdict(feed, control):
    release = feed.release(400, CLOCK)
    feed.send(*(event(420 + n / 5, release.version, written=6000) for n in range(300)))
    assert alerts(480) == []


@pytest.mark.parametrize(
    ("calls", "output", "told"),
    [(300, 100, ["support: spend rose by 49% at steady volume"]), (300, 30, []), (450, 0, [])],
)
def test_a_swing_in_spend_is_told_only_at_steady_volume(feed, control, calls, output, told):
    feed.send(*warm(control.version, 1440, calls, output=output))
    assert alerts(2880) == told


def test_calls_that_gain_a_price_are_no_swing_in_spend(feed, control):
    dear = {"model": "in-house", "uncached": 900_000}
    feed.api.post("/prices", {"model": "in-house", "since": "2026-12-22", "input": 9, "output": 9})
    feed.send(
        *warm(control.version, 1440, 300),
        *(event(n, prefix="support", **dear) for n in range(1425, 1455)),
    )
    assert alerts(2880) == []


def huge_turn(version, at, **usage):
    """Two turns of a conversation that is 150 times the size of the other calls."""
    return [
        event(at, version, read=6000, uncached=900_000, conversation="huge"),
        event(at + 1, version, conversation="huge", **usage),
    ]


def test_one_huge_miss_is_no_drop(feed, control):
    feed.send(*(event(420 + n / 5, control.version, read=6000) for n in range(300)))
    feed.send(*huge_turn(control.version, 430, read=6000, written=900_000))
    assert alerts(480) == []


@pytest.mark.parametrize(("at", "usage"), [(100, "written"), (430, "read")])
def test_one_huge_call_hides_no_drop(feed, control, at, usage):
    kinds = ["written", "read", "read", "read", "read"] * 60
    feed.send(*(event(420 + n / 5, control.version, **{k: 6000}) for n, k in enumerate(kinds)))
    feed.send(*huge_turn(control.version, at, **{usage: 906_000}))
    assert alerts(480) == ["support: reuse rate fell from 100% to 80% with no release"]


@pytest.mark.parametrize(
    ("start", "count", "told"), [(100, 1, False), (1500, 1, False), (1500, 10, True)]
)
def test_one_huge_call_is_no_swing_in_spend_but_many_are(feed, control, start, count, told):
    feed.send(*warm(control.version, 1440, 300))
    feed.send(*(event(start + n, control.version, uncached=900_000) for n in range(count)))
    alerts(2880)
    assert Alert.objects.filter(kind="spend").exists() == told
