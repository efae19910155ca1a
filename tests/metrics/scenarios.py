"""Seeded fortnights in which the guilty release is known. It imports nothing from the product.

Traffic comes in one busy hour a day, so that a few thousand calls keep a cache warm. A `day`
counts from 0 to 14, and its fraction is of that hour.
"""

import random
from collections import Counter
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from tests.metrics.simulator import HAIKU, SONNET, Provider, Talk, Text

FIRST_MONDAY = datetime(2026, 3, 2, 12, tzinfo=UTC).timestamp()
WEEK = "2026-W11"
ODD_SHARE = 0.02


def time_of(day):
    return FIRST_MONDAY + day // 1 * 86_400 + day % 1 * 3600


@dataclass(frozen=True)
class Step:
    day: float
    text: Text
    guilty: bool = False
    canary: int | None = None
    rollback: bool = False


@dataclass
class Product:
    """A prefix. Pairs hold a value for each of the two weeks."""

    steps: list[Step]
    per_hour: tuple[float, float]
    question: int
    turns: float
    evicted: tuple[float, float] = (0, 0)
    switches: float = 0
    drifts: float = 0

    def reword(self, day):
        """Release a harmless edit of whatever is live by then."""
        live = max((step for step in self.steps if step.day < day), key=lambda step: step.day)
        self.steps.append(Step(day, replace(live.text, wording=len(self.steps))))
        self.steps.sort(key=lambda step: step.day)

    def spoil(self, day, fault, **how):
        text = replace(self.steps[-1].text, wording=len(self.steps), **fault)
        self.steps.append(Step(day, text, guilty=True, **how))


FAULTS = [
    {"variable": "request", "on_top": True},
    {"variable": "request", "on_top": False},
    {"variable": "conversation", "on_top": True},
    {"cache": "none"},
    {"head": 100, "body": 200},
]


def single(draw, main, others):
    main.spoil(draw.uniform(7, 10), draw.choice(FAULTS))


def several_releases(draw, main, others):
    main.reword(draw.uniform(7, 8))
    main.spoil(draw.uniform(8, 10), draw.choice(FAULTS))
    for product in (main, *others):
        product.reword(draw.uniform(10, 12))
        product.reword(draw.uniform(12, 14))


def harmless_after_guilty(draw, main, others):
    day = draw.uniform(7, 9)
    main.spoil(day, draw.choice(FAULTS))
    main.reword(day + draw.choice([0.001, 0.1, 1]))


def late_in_the_week_before(draw, main, others):
    main.spoil(draw.uniform(6, 7), draw.choice(FAULTS))
    main.reword(draw.uniform(7, 9))


def moves_the_model(draw, main, others):
    main.steps = [Step(-9, Text(1200, 1800))]
    main.question, main.turns, main.switches, main.per_hour = 60, 2, 0, (90, 90)
    main.spoil(draw.uniform(7, 10), {"model": HAIKU})
    main.reword(draw.uniform(10, 12))


def shortens_the_lifetime(draw, main, others):
    main.steps = [Step(-9, Text(20_000, 20_000, cache="long"))]
    main.per_hour, main.turns = (6, 6), 1.2
    for product in others:
        product.per_hour, product.turns = (10, 10), 2
        product.steps = [Step(-9, Text(1200, 1800, cache="long"))]
    main.spoil(draw.uniform(7, 9), {"cache": "short"})
    main.reword(draw.uniform(9, 12))


def rolled_back(draw, main, others):
    first, day = main.steps[0].text, draw.uniform(7, 9)
    main.spoil(day, draw.choice(FAULTS))
    main.steps.append(Step(day + draw.uniform(3, 4.5), first, rollback=True))


def canary(draw, main, others):
    main.spoil(draw.uniform(7, 8), draw.choice(FAULTS), canary=draw.choice([30, 50, 70]))
    others[0].reword(draw.uniform(7, 12))


def harmless_as_traffic_goes_quiet(draw, main, others):
    quiet = others[0]
    quiet.steps = [Step(-9, replace(quiet.steps[0].text, variable=draw.choice(["", "tenant"])))]
    quiet.per_hour = (40, 8)
    quiet.reword(7)
    # Any fault but the trim, whose harm can truly be less than that of the quiet traffic.
    main.spoil(draw.uniform(7, 10), draw.choice(FAULTS[:-1]))


def mix_falls_while_each_improves(draw, main, others):
    del others[1:]
    for product, per_hour, question in ((main, (70, 20), 100), (others[0], (20, 70), 15_000)):
        product.steps = [Step(-9, Text(3000, 5000, cache="long"))]
        product.per_hour, product.question, product.turns = per_hour, question, 1
        product.evicted, product.switches, product.drifts = (0.25, 0), 0, 0
        product.reword(draw.uniform(7, 10))


def new_and_retired_prefixes(draw, main, others):
    others[0].per_hour, others[1].per_hour = (0, 25), (25, 0)
    others[0].steps = [replace(others[0].steps[0], day=6.9)]
    single(draw, main, others)


def random_eviction(draw, main, others):
    for product in (main, *others):
        product.evicted = (draw.choice([0, 0.05]), 0.05)
    several_releases(draw, main, others)


KINDS = [
    single,
    several_releases,
    harmless_after_guilty,
    late_in_the_week_before,
    moves_the_model,
    shortens_the_lifetime,
    rolled_back,
    canary,
    harmless_as_traffic_goes_quiet,
    mix_falls_while_each_improves,
    new_and_retired_prefixes,
    random_eviction,
]


@dataclass
class Scenario:
    kind: str
    products: list[Product]
    calls: list[dict] = field(default_factory=list)
    missed: Counter = field(default_factory=Counter)
    """The later week's missed tokens, by their true cause."""


def scenario(seed):
    draw = random.Random(seed)
    main, *others = (_product(draw, per_hour) for per_hour in (45, 18, 18))
    kind = KINDS[seed % len(KINDS)]
    kind(draw, main, others)
    made = Scenario(kind.__name__, [main, *others])
    for index, product in enumerate(made.products):
        _run(draw, random.Random(f"odd {seed} {index}"), made, index, product)
    return made


def _product(draw, per_hour):
    tenants = draw.choice(["", "", "tenant"])
    text = Text(draw.randint(1300, 3000), draw.randint(4000, 9000), variable=tenants)
    return Product(
        [Step(-9, text)],
        (per_hour * draw.uniform(0.9, 1.1), per_hour * draw.uniform(0.9, 1.1)),
        question=draw.randint(50, 400),
        turns=draw.uniform(1.3, 3),
        switches=draw.choice([0, 0, 0.05]),
        drifts=draw.choice([0, 0, 0.02]),
    )


def _turns(draw, product):
    """Every call's day, and its conversation's number and lot in a canary."""
    for day in range(14):
        for number in range(round(product.per_hour[day // 7])):
            at, lot = day + draw.random() * 0.95, draw.random() * 100
            while at < day + 1:
                yield at, f"{day}-{number}", lot
                if draw.random() < 1 / product.turns:
                    break
                at += draw.expovariate(1 / 70) / 3600


def _run(draw, odd, made, index, product):
    provider, talks, earlier = Provider(), {}, Counter()
    for day, name, lot in sorted(_turns(draw, product)):
        number = max(
            n
            for n, step in enumerate(product.steps)
            if step.day <= day and lot < (step.canary or 100)
        )
        text, talk = product.steps[number].text, talks.setdefault(name, Talk(draw.randrange(4)))
        model = text.model
        if draw.random() < product.switches:
            model = HAIKU if model == SONNET else SONNET
        question = round(product.question * draw.uniform(0.5, 1.5))
        drift, evicted = draw.random() < product.drifts, draw.random() < product.evicted[day >= 7]
        counts = provider.call(
            time_of(day), number, text, model, talk, question, evicted=evicted, drift=drift
        )
        talk.tokens += question + 80
        made.calls.append(
            dict(zip(("uncached", "read", "written"), counts, strict=True))
            | {
                "product": index,
                "text": text,
                "time": time_of(day),
                "model": model,
                "written_long": counts[2] * (text.cache == "long"),
                "output": 80,
                "conversation": name,
                "variant": {"tenant": str(talk.tenant), "conversation": name}.get(
                    text.variable, ""
                ),
                "drift": drift,
            }
        )
        if odd.random() < ODD_SHARE:
            made.calls.append(_make_odd_call(odd, provider, number, made.calls[-1], talk.tenant))
        if day < 7:
            earlier = provider.missed.copy()
    made.missed += provider.missed - earlier


def _make_odd_call(draw, provider, release, after, tenant):
    """A request for a title, which sends no prefix, or a huge question. It follows `after`."""
    text, time = after["text"], after["time"] + 0.001
    call = after | {"time": time, "conversation": "", "drift": False}
    if draw.random() < 0.7:
        title = {"uncached": draw.choice([12, 40, 300]), "read": 0, "written": 0, "written_long": 0}
        return call | title | {"model": draw.choice([SONNET, HAIKU])}
    question, name = draw.randint(30_000, 150_000), f"huge-{time}"
    uncached, read, written = provider.call(
        time, release, text, call["model"], Talk(tenant), question
    )
    return call | {
        "uncached": uncached,
        "read": read,
        "written": written,
        "written_long": written * (text.cache == "long"),
        "conversation": draw.choice(["", name]),
        "variant": name if text.variable == "conversation" else call["variant"],
    }
