"""Building a week's report from the figures as they are now."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from decimal import Decimal

from django.conf import settings

from metrics.forecasts.advice import Advice
from metrics.models import Miss, Rollup
from metrics.polling.coverage import measure_coverage
from metrics.receiving import sources
from metrics.reports import schema, wording
from metrics.reports.history import ReleaseHistory
from metrics.reports.movers import find_movers
from metrics.reports.schema import Mover, Report, ReportRow, ReportShare, WeeklyRate, WeeklySpend
from metrics.reports.scope import ReportScope
from metrics.reports.task_costs import list_task_costs
from metrics.reports.weeks import Week
from metrics.rollups import callers, figures
from registry import clock


def build_report(
    scope: ReportScope, week: Week, advice: Sequence[Advice], movers: list[Mover] | None = None
) -> Report:
    """Build a report. `advice` may cover other prefixes too. Pass `movers` if they are known."""
    names = set(scope.list_prefixes().values_list("name", flat=True))
    [before] = figures.sum_rollups(scope.filter_week(Rollup, week.plus(-1)))
    [after] = figures.sum_rollups(scope.filter_week(Rollup, week))
    history = ReleaseHistory(scope.find_prefixes(week))
    hit_rate = _compare_rate(before, after, "hit_rate", "read_tokens", "input_tokens")
    if movers is None:
        costs = before["cost_usd"], after["cost_usd"]
        movers = find_movers(scope, week, history, hit_rate.change is not None, costs)
    spend = _compare_spend(before, after, movers)
    requests = schema.WeeklyCount(value=after["requests"], previous=before["requests"])
    caveat = wording.warn_of_unreported(before, after) if hit_rate.change is not None else ""
    return Report(
        week=str(week),
        start=week.start,
        end=week.end,
        time_zone=settings.REPORT_TIME_ZONE,
        team=scope.team.name if scope.team else None,
        prefix=scope.prefix.name if scope.prefix else None,
        complete=week.end <= clock.now(),
        simulated=sources.is_demo(),
        url=f"{settings.PUBLIC_URL}/admin/reports/{week}/{scope.query}",
        headline=wording.write_headline(hit_rate, spend, requests, movers) + caveat,
        hit_rate=hit_rate,
        reuse_rate=_compare_rate(before, after, "reuse_rate", "reused_tokens", "reusable_tokens"),
        cost_usd=spend,
        requests=requests,
        movers=movers,
        misses=figures.sum_misses(scope.filter_week(Miss, week)),
        releases=_list_releases(scope, week, history),
        overrides=list(_list_overrides(scope, week, history)),
        old_callers=list(_list_old_callers(scope, week)),
        tasks=list_task_costs(scope, week, history),
        coverage=_measure_coverage(scope, week),
        advice=[each.as_json() for each in advice if each.prefix in names],
    )


def _compare_rate(
    before: ReportRow, after: ReportRow, name: str, part: str, whole: str
) -> WeeklyRate:
    old, new = before[name], after[name]
    change = None if None in (old, new) else new - old
    return WeeklyRate(
        value=new,
        numerator=after[part],
        denominator=after[whole],
        previous=old,
        previous_numerator=before[part],
        previous_denominator=before[whole],
        change=change,
    )


def _compare_spend(before: ReportRow, after: ReportRow, movers: Sequence[Mover]) -> WeeklySpend:
    old, new = before["cost_usd"], after["cost_usd"]
    unknown = any(mover.kind == "unpriced" and mover.cost_change_usd is None for mover in movers)
    change = None if unknown or None in (old, new) else new - old
    model, layout = (None, None) if change is None else _split_spend(movers)
    return WeeklySpend(
        value=new,
        previous=old,
        change=change,
        model_choice=model,
        layout=layout,
        unpriced_requests=after["unpriced_requests"],
        previous_unpriced_requests=before["unpriced_requests"],
    )


def _split_spend(movers: Sequence[Mover]) -> tuple[Decimal, Decimal]:
    """Return how much of the change in spend came from model choice, and how much from layout."""
    model = layout = Decimal(0)
    for mover in movers:
        by_model = sum(part.cost_change_usd or 0 for part in mover.parts if part.reason == "model")
        model += mover.known_cost_usd if mover.kind == "model_mix" else by_model
        layout += mover.known_cost_usd - by_model if mover.kind == "release" else 0
    return model, layout


def _list_releases(scope: ReportScope, week: Week, history: ReleaseHistory) -> list[ReportRow]:
    """Return the figures of each release on each model, the most expensive first."""
    by = ("prefix", "release", "version", "model")
    rows = figures.sum_rollups(scope.filter_week(Rollup, week), by)
    authors = {each.digest: each.author__username for each in history.versions.values()}
    for row in rows:
        release = history.releases.get(row["release"])
        row |= {
            "environment": release and release.environment__name,
            "author": authors.get(row["version"]),
            "released_by": release and release.actor,
            "released_at": release and release.created_at,
            "approvers": sorted(history.approvers.get(release and release.change_id, ())),
            "verdict": release and release.verdict__outcome,
            "diff_url": history.get_diff_url(row["release"]),
        }
    return sorted(rows, key=lambda row: (-(row["cost_usd"] or 0), -row["input_tokens"]))


def _list_overrides(
    scope: ReportScope, week: Week, history: ReleaseHistory
) -> Iterator[schema.GateOverride]:
    for release in history.releases.values():
        at = release.created_at
        if release.override and week.start <= at < week.end and scope.covers(release.prefix_id, at):
            yield schema.GateOverride(
                prefix=history.prefix_names[release.prefix_id],
                environment=release.environment__name,
                release=release.id,
                release_number=release.number,
                by=release.actor,
                reason=release.override,
                at=at,
            )


def _list_old_callers(scope: ReportScope, week: Week) -> Iterator[schema.OldCaller]:
    """Yield the callers that used a replaced version on the week's last day."""
    end = max(week.start, min(week.end, clock.now()))
    start = max(week.start, end - timedelta(days=1))
    for each in callers.find_stragglers(scope.list_prefixes(), start, end):
        yield schema.OldCaller(
            prefix=each.version.prefix.name,
            environment=each.environment.name,
            caller=each.caller,
            version=each.version.digest,
            version_number=each.version.number,
            withdrawn=each.withdrawn,
            requests=each.requests,
            last_call_at=each.last_call_at,
        )


def _measure_coverage(scope: ReportScope, week: Week) -> schema.ReportCoverage:
    shares = {
        name: ReportShare(share["share"], int(share["part"] or 0), int(share["whole"] or 0))
        for name, share in sources.measure_data_quality(scope.filter_week(Rollup, week)).items()
    }
    # Billed usage is not split between owners, so a prefix counts only if it was here all week.
    ends = (week.start, week.end - timedelta(seconds=1))
    whole = [pk for pk in scope.find_prefixes(week) if all(scope.covers(pk, at) for at in ends)]
    prefix_ids, billed = None if scope.is_everything else whole, None
    if found := measure_coverage(week.start, week.end, prefix_ids):
        billed = ReportShare(found.share, found.attributed_tokens, found.billed_tokens)
    return schema.ReportCoverage(
        unattributed=shares["unattributed"] if scope.is_everything else None,
        unpriced=shares["unpriced"],
        unreported=shares["unreported"],
        billed=billed,
        status="reconciled" if billed else "not reconciled",
    )
