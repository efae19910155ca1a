"""What finished batches did to a week. Nobody knows why they missed, so they are split apart."""

from collections.abc import Iterator

from metrics.models import Rollup
from metrics.reports.scope import ReportScope
from metrics.reports.split import Effect, MoverEffects
from metrics.reports.weeks import Week
from metrics.rollups.figures import sum_rollups


def split_batches(scope: ReportScope, week: Week) -> Iterator[MoverEffects]:
    """Yield the movers that make up the change which single calls do not explain."""
    weeks = [scope.filter_week(Rollup, each) for each in (week.plus(-1), week)]
    batches = [sum_rollups(rows.filter(batched=True), ["prefix"]) for rows in weeks]
    if not any(batches):
        return
    singles = [sum_rollups(rows.filter(batched=False))[0] for rows in weeks]
    rates = [row["read_tokens"] / row["input_tokens"] for row in singles if row["input_tokens"]]
    if len(rates) < 2:  # With no single calls to compare, they moved only by their number.
        before, after = (float(row["cost_usd"] or 0) for row in singles)
        if before != after:
            yield MoverEffects("volume", None, None, {"": Effect(0, after - before, True)})
        rates = (rates or [0]) * 2

    effects: dict[str | None, Effect] = {}
    for sign, rows, single, rate in zip((-1, 1), batches, singles, rates, strict=True):
        tokens = sum(row["input_tokens"] for row in (single, *rows))
        for row in rows:
            effect = effects.setdefault(row["prefix"], Effect(priced=True))
            # This is how far the batches pull the week's hit rate from that of its single calls.
            pull = (row["read_tokens"] - rate * row["input_tokens"]) / max(tokens, 1)
            effect.hit_rate += sign * pull
            effect.cost += sign * float(row["cost_usd"] or 0)
            effect.priced &= not row["unpriced_requests"]
    for prefix, effect in effects.items():
        if effect.hit_rate or effect.cost:
            yield MoverEffects("batches", prefix, None, {"": effect})
