from decimal import Decimal
from itertools import permutations
from math import prod

import pytest
from hypothesis import given
from hypothesis import strategies as st

from metrics.reports.shapley import compute_slopes
from metrics.reports.split import round_to_total, split_change
from metrics.reports.traffic import PrefixTraffic, ReleaseNode, TrafficSums
from metrics.rollups.traits import DocumentTraits
from prefixledger.documents.document import Document

RULES = "Be brief. " * 100


def served(number, parent=None, *, text=RULES, size=None, **keys):
    variables = {"now": "request", "shop": "tenant"}
    document = {"system": [{"name": "rules", "text": text}], "variables": variables, **keys}
    traits = DocumentTraits.from_document(Document.parse(document))
    return ReleaseNode(number, number, "production", parent, traits, {"m": size} if size else {})


def calls(count, size=1000, **missed_shares):
    missed = {cause: round(count * size * share) for cause, share in missed_shares.items()}
    lost = sum(missed.values())
    read, other = count * size - lost, count * 100
    dollars = {"read_usd": read * 2e-7, "other_usd": other * 2e-6}
    dollars |= {f"{cause}_usd": tokens * 25e-7 for cause, tokens in missed.items()}
    return TrafficSums(count, read, other, **missed, **dollars)


def moved(lineage, before, after):
    movers = split_change([PrefixTraffic("p", lineage, {"m": (before, after)})])
    return [(m.kind, m.node and m.node.release) for m in movers if abs(m.hit_rate) > 0.005]


@given(st.lists(st.tuples(st.floats(0, 2), st.floats(0, 2)), min_size=1, max_size=5))
def test_slopes_give_the_mean_over_every_order(pairs):
    names = [str(index) for index in range(len(pairs))]
    before, after = (dict(zip(names, week, strict=True)) for week in zip(*pairs, strict=True))
    orders = list(permutations(names))
    expected = dict.fromkeys(names, 0.0)
    for order in orders:
        now = dict(before)
        for name in order:
            was, now[name] = prod(now.values()), after[name]
            expected[name] += 3 * (prod(now.values()) - was) / len(orders)
    found = compute_slopes([(3, names)], before, after, names)
    values = {name: found[name] * (after[name] - before[name]) for name in names}
    assert values == pytest.approx(expected, abs=1e-9)


@st.composite
def tallies(draw):
    tokens = [draw(st.sampled_from([0, 0, 7, 1000, 10**9])) for _ in range(11)]
    tally = TrafficSums(draw(st.integers(1, 10**6)), *tokens)
    unpriced = draw(st.sampled_from([0, 0, 0, tally.calls // 2, tally.calls]))
    rates = st.sampled_from([0, 1e-7, 2e-6, 1e-4] if unpriced < tally.calls else [0])
    paid = {f"{kind}_usd": getattr(tally, kind) * draw(rates) for kind in TrafficSums._fields[1:12]}
    return tally._replace(unpriced=unpriced, **paid)


@st.composite
def prefixes(draw):
    lineage = []
    for number in range(1, draw(st.integers(2, 4))):
        lineage.append(
            served(
                number,
                draw(st.sampled_from([None, *lineage])),
                text=draw(st.sampled_from([RULES, "{{now}}" + RULES])),
                size=draw(st.sampled_from([None, 500, 900])),
                model=draw(st.sampled_from("mn")),
                cache=draw(st.sampled_from(["short", "long"])),
            )
        )
    week = st.dictionaries(st.sampled_from(lineage), tallies(), max_size=2)
    return lineage, draw(st.dictionaries(st.sampled_from("mn"), st.tuples(week, week), min_size=1))


@given(st.lists(prefixes(), min_size=1, max_size=3))
def test_the_movers_add_up_and_stay_within_what_was_spent(drawn):
    cells = [cell for _, by_model in drawn for cell in by_model.values()]
    before, after = (
        TrafficSums.total(t for cell in cells for t in cell[w].values()) for w in (0, 1)
    )
    traffic = [PrefixTraffic(str(index), *prefix) for index, prefix in enumerate(drawn)]
    movers = split_change(traffic)
    if not all(week.reusable + week.other for week in (before, after)):
        assert movers == []
        return
    rates = [week.read / (week.reusable + week.other) for week in (before, after)]
    # Terms that cancel can dwarf their sum, and it is they that set the rounding.
    rounding = 1e-9 * (1 + sum(abs(mover.hit_rate) for mover in movers))
    assert sum(m.hit_rate for m in movers) == pytest.approx(rates[1] - rates[0], abs=rounding)
    rounding = 1e-7 * (1 + sum(abs(mover.cost) for mover in movers))
    assert sum(m.cost for m in movers) == pytest.approx(
        after.cost_usd - before.cost_usd, abs=rounding
    )
    assert "price" not in {mover.kind for mover in movers}
    spent = {None: (before, after)} | {each.prefix: each.weeks for each in traffic}
    for mover in movers:
        old, new = spent[mover.prefix]
        assert -old.cost_usd - rounding <= mover.cost <= new.cost_usd + rounding


@given(st.lists(st.floats(-1e6, 1e6), min_size=1))
def test_dollars_add_up_to_the_last_digit(amounts):
    total = Decimal(sum(amounts)).quantize(Decimal("1e-12"))
    assert sum(round_to_total(amounts, total)) == total


def test_a_fault_belongs_to_the_release_that_introduced_it():
    first = served(1)
    clock = served(2, first, text="{{now}}" + RULES)
    heir = served(3, clock, text="{{now}} Hello. " + RULES)
    after = {clock: calls(1, variable=1), heir: calls(999, variable=1)}
    assert moved([first, clock, heir], {first: calls(1000)}, after) == [("release", 2)]


def test_a_fault_is_traced_past_a_release_that_served_nothing():
    first = served(1)
    unmarked = served(2, first, cache="none")
    heir = served(3, unmarked, cache="none")
    after = {heir: calls(1000, not_marked=1)}
    assert moved([first, unmarked, heir], {first: calls(1000)}, after)[0] == ("release", 2)


def test_a_standing_variable_that_meets_quieter_traffic_blames_no_release():
    first = served(1, text="{{shop}}" + RULES)
    heir = served(2, first, text="{{shop}} Hello. " + RULES)
    before, after = {first: calls(1000, variable=0.05)}, {heir: calls(1000, variable=0.5)}
    assert moved([first, heir], before, after) == [("traffic_pattern", None)]


def test_rewording_a_prefix_that_was_already_too_short_is_harmless():
    first = served(1)
    trimmed = served(2, first, text=RULES[:100])
    heir = served(3, trimmed, text=RULES[:101])
    after = {trimmed: calls(100, too_short=0.5), heir: calls(900, too_short=0.8)}
    assert moved([first, trimmed, heir], {first: calls(1000)}, after) == [("release", 2)]


def test_a_small_trim_that_crosses_the_minimum_is_to_blame():
    first = served(1)
    trimmed = served(2, first, text=RULES[:-20])
    before, after = {first: calls(1000)}, {trimmed: calls(1000, too_short=1)}
    assert moved([first, trimmed], before, after) == [("release", 2)]


def test_mending_a_fault_moves_the_part_of_the_release_that_brought_it():
    clock = served(1, text="{{now}}" + RULES)
    mended = served(2, clock)
    before, after = {clock: calls(1000, variable=1)}, {mended: calls(1000)}
    assert moved([clock, mended], before, after) == [("release", 1)]


def test_a_release_that_trims_the_prefix_takes_the_change_in_length():
    first = served(1, size=1000)
    trimmed = served(2, first, size=300)
    assert moved([first, trimmed], {first: calls(9)}, {trimmed: calls(9, 300)}) == [("release", 2)]


def test_a_release_that_shortens_the_lifetime_takes_the_expiries():
    first = served(1, cache="long")
    short = served(2, first)
    after = {first: calls(500), short: calls(500, expired=0.6)}
    assert moved([first, short], {first: calls(1000)}, after) == [("release", 2)]


@pytest.mark.parametrize(("model", "kind"), [("n", "release"), ("m", "model_mix")])
def test_a_move_of_model_belongs_to_a_release_only_if_it_names_the_model(model, kind):
    first = served(1, model="m")
    second = served(2, first, model=model)
    cells = {"m": ({first: calls(1000)}, {}), "n": ({}, {second: calls(1000, too_short=1)})}
    assert [mover.kind for mover in split_change([PrefixTraffic("p", [first, second], cells)])] == [
        kind
    ]


@pytest.mark.parametrize("cause", ["expired", "drift", "unexplained"])
def test_a_remnant_of_other_misses_takes_no_share_of_a_fault(cause):
    first = served(1)
    clock = served(2, first, text="{{now}}" + RULES)
    cell = ({first: calls(1000)}, {first: calls(10, **{cause: 1}), clock: calls(990, variable=1)})
    top, *others = split_change([PrefixTraffic("p", [first, clock], {"m": cell})])
    assert top.node is clock
    assert sum(abs(mover.hit_rate) for mover in others) < 0.01


def test_drift_is_shown_within_what_is_unexplained():
    only = served(1)
    cell = ({only: calls(1000)}, {only: calls(1000, drift=0.3, unexplained=0.1)})
    mover = split_change([PrefixTraffic("p", [only], {"m": cell})])[0]
    assert mover.kind == "unexplained"
    assert mover.reasons["drift"].hit_rate == pytest.approx(mover.hit_rate * 0.7, rel=0.02)


def test_a_few_titles_on_a_model_do_not_hide_the_release_that_moves_there():
    old = served(1, model="a")
    new = served(2, old, model="b")
    titles = TrafficSums(calls=10, other=120, other_usd=0.00024)
    by_model = {
        "a": ({old: calls(1000)}, {}),
        "b": ({old: titles}, {new: calls(1000, too_short=1)}),
    }
    movers = split_change([PrefixTraffic("p", [old, new], by_model)])
    fall = -1_000_000 / 1_100_120
    assert (movers[0].node, movers[0].hit_rate) == (new, pytest.approx(fall, rel=0.02))
    assert sum(mover.hit_rate for mover in movers) == pytest.approx(fall)
