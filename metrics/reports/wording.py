"""The sentences of a report."""

from collections.abc import Sequence
from decimal import Decimal

from metrics.reports import split
from metrics.reports.schema import Mover, ReportRow, WeeklyCount, WeeklyRate, WeeklySpend
from metrics.reports.traffic import NO_RELEASE, ReleaseNode
from metrics.rollups import figures
from metrics.rollups.traits import DocumentTraits
from prefixledger.money import format_usd

STEADY = 0.005
"""When the hit rate changes by less than this, the headline is about spend."""

# Each kind's name, then how it raises the bill and how it lowers it.
_KINDS = {
    "volume": ("the number of calls", "with more calls", "with fewer calls"),
    "traffic_mix": (
        "the share of calls that went to {}",
        "as its share grew",
        "as its share shrank",
    ),
    "model_mix": (
        "the mix of models in {}",
        "as calls went to dearer models",
        "as calls went to cheaper models",
    ),
    "traffic_pattern": (
        "the pattern of traffic in {}",
        "as more calls found the cache cold",
        "as fewer calls found the cache cold",
    ),
    "length": ("the length of input in {}", "with longer input", "with shorter input"),
    "output": ("the length of output in {}", "with longer answers", "with shorter answers"),
    "price": ("a change of prices in {}", "as tokens cost more", "as tokens cost less"),
    "rate_mix": (
        "the mix of rates in {}",
        "as more tokens fell under a dearer tariff, context tier or kind of cache write",
        "as more tokens fell under a cheaper tariff, context tier or kind of cache write",
    ),
    "batches": (
        "the batch traffic in {}",
        "with more work in batches",
        "with less work in batches",
    ),
    "unpriced": (
        "the calls with no known price in {}",
        "as more of its cost became known",
        "as less of its cost was known",
    ),
    "unexplained": (
        "an unexplained change in {}",
        "with more misses that no known cause fits",
        "with fewer misses that no known cause fits",
    ),
}


def name_mover(mover: split.MoverEffects) -> str:
    return _KINDS[mover.kind][0].format(mover.prefix or "unattributed traffic")


def explain_mover(mover: split.MoverEffects) -> str:
    """Say how a mover changed the figures, as a phrase that can follow a comma."""
    reason = max(mover.reasons, key=lambda name: (abs(mover.reasons[name].hit_rate), name))
    effect = mover.reasons[reason]
    if mover.node and not effect.shrinking:
        return f"by {_describe_edit(mover.node, reason)}"
    if mover.node and reason == "release":
        return "by no longer having to fill a cold cache"
    if mover.node:
        return f"by reaching fewer calls than before, after {_describe_edit(mover.node, reason)}"
    if reason == "drift":
        count = "more" if effect.hit_rate < 0 else "fewer"
        return f"as {count} calls drifted from what was released"
    # Unpriced traffic has no cost, so its hit rate gives the direction.
    return _KINDS[mover.kind][1 if (mover.cost or -mover.hit_rate) > 0 else 2]


def _describe_edit(node: ReleaseNode, reason: str) -> str:
    parent = node.parent or NO_RELEASE
    new, old = node.traits, parent.traits
    if reason == "variable":
        return _describe_variable_edit(new, old)
    if reason == "size":
        before, after = (max(each.sizes.values(), default=0) for each in (parent, node))
        if not (before and after):
            return "changing the size of the prefix"
        verb = "trimming" if after < before else "growing"
        return f"{verb} the prefix from {before:,} to {after:,} tokens"
    unmarked = "turning the cache off" if new.cache == "none" else "going out with no cache marker"
    return {
        "model": f"moving from {old.model or 'no model'} to {new.model or 'no model'}",
        "lifetime": f"changing the cache lifetime from {old.cache} to {new.cache}",
        "too_short": "leaving the prefix under the model's minimum for caching",
        "not_marked": unmarked,
        "release": "rewriting the cache as it went live",
    }[reason]


def _describe_variable_edit(new: DocumentTraits, old: DocumentTraits) -> str:
    if not (names := new.list_moved(old)):
        return "keeping a variable ahead of text that could be cached"
    verb = "moving" if names[0] in old.variables else "adding"
    return f"{verb} {{{{{names[0]}}}}} to {new.variables[names[0]].where}"


def write_headline(
    hit_rate: WeeklyRate, spend: WeeklySpend, requests: WeeklyCount, movers: Sequence[Mover]
) -> str:
    now, before, change = hit_rate.value, hit_rate.previous, hit_rate.change
    if not requests.value:
        earlier = f", after {requests.previous:,} the week before" if requests.previous else ""
        return f"No calls were reported in this week{earlier}."
    if now is None:
        return f"None of this week's {requests.value:,} calls came with figures on the cache."
    if before is None or change is None:
        verb = "cost at least" if spend.unpriced_requests else "cost"
        cost = "" if spend.value is None else f" that {verb} {format_money(spend.value)}"
        return (
            f"Hit rate was {now:.0%} over {requests.value:,} calls{cost}, "
            "with no earlier week to compare."
        )
    if abs(change) < STEADY or not movers:
        return f"Hit rate held at {now:.0%}{_describe_spend(spend, movers)}."
    places = 0 if abs(change) >= 0.03 else 1
    moved = f"{'rose' if change > 0 else 'fell'} from {before:.{places}%} to {now:.{places}%}"
    return f"Hit rate {moved}; {_describe_top_mover(movers[0], change, places)}."


def warn_of_unreported(before: ReportRow, after: ReportRow) -> str:
    """Return a second sentence for the headline, if calls with no cache counts moved the rate."""
    if figures.is_coverage_steady(before, after, "unreported_requests"):
        return ""
    old, new = (week["unreported_requests"] / max(week["requests"], 1) for week in (before, after))
    return (
        " Calls with no figures on the cache count as uncached, and their share went "
        f"from {old:.0%} to {new:.0%}."
    )


def _describe_top_mover(top: Mover, change: float, places: int) -> str:
    own, cost = top.hit_rate_change or 0, top.cost_change_usd
    part, whole = (f"{abs(each) * 100:.{places}f}" for each in (own, change))
    if own * change > 0 and float(part) <= float(whole):
        saving = "a saving of " if cost and cost < 0 else ""
        dollars = f" and {saving}{format_money(abs(cost))}" if cost else ""
        share = f"all {whole}" if part == whole else f"{part} of the {whole}"
        return f"{top.label} accounts for {share} points{dollars}, {top.explanation}"
    dollars = f" and {format_money(cost, '+')}" if cost else ""
    return f"the largest mover was {top.label}, at {format_points(own)}{dollars}, {top.explanation}"


def _describe_spend(spend: WeeklySpend, movers: Sequence[Mover]) -> str:
    unpriced = spend.previous_unpriced_requests or 0, spend.unpriced_requests or 0
    if spend.change is None and any(unpriced):
        return (
            "; spend cannot be compared, because the calls with no known price numbered "
            f"{unpriced[0]:,} the week before and {unpriced[1]:,} this week"
        )
    if not (spend.change and movers) or spend.value is None or spend.previous is None:
        return ""
    top = max(movers, key=lambda mover: abs(mover.known_cost_usd))
    subject = "known spend" if any(unpriced) else "spend"
    return (
        f" and {subject} {'rose' if spend.change > 0 else 'fell'} "
        f"from {format_money(spend.previous)} to "
        f"{format_money(spend.value)}; the largest mover was {top.label}, at "
        f"{format_money(top.known_cost_usd, '+')}, {top.explanation}"
    )


def format_points(change: float) -> str:
    return f"{change * 100:+z.1f} points"


def format_money(amount: Decimal, plus: str = "") -> str:
    """Format an amount for a sentence, leaving out the cents from $100 up."""
    if abs(amount) < 100:
        return format_usd(amount, plus)
    return format_usd(round(amount, 0), plus).removesuffix(".00")
