"""Cost per completed task, which exposes a model that is cheap per token but not per task."""

from decimal import Decimal

from django.db.models import F, Sum

from metrics.models import Rollup
from metrics.reports.history import ReleaseHistory
from metrics.reports.schema import TaskCost
from metrics.reports.scope import ReportScope
from metrics.reports.weeks import Week
from prefixledger.money import round_usd


def list_task_costs(scope: ReportScope, week: Week, history: ReleaseHistory) -> list[TaskCost]:
    """Return a row for each prefix, version and model, where the prefix completed any task."""
    rows = scope.filter_week(Rollup, week)
    with_tasks = set(rows.filter(completed_tasks__gt=0).values_list("prefix", flat=True).distinct())
    if not with_tasks:
        return []
    groups = rows.values("prefix", "version", "model").annotate(
        completed=Sum("completed_tasks"),
        on_tasks=Sum("task_usd"),
        cost=Sum("cost_usd"),
        unpriced=Sum("unpriced_requests"),
        tokens=Sum(F("input_tokens") + F("output_tokens")),
    )
    found = []
    for sums in groups.order_by("prefix__name", "version_id", "model"):
        prefix = sums["prefix"]
        # Dividing a part of the cost by all the tasks would make them look cheap.
        cost, on_tasks = (None, None) if sums["unpriced"] else (sums["cost"], sums["on_tasks"])
        if prefix in with_tasks and (sums["completed"] or sums["on_tasks"]):
            version = history.versions.get(sums["version"])
            row = TaskCost(
                prefix=history.prefix_names[prefix] if prefix else None,
                version=version.digest if version else None,
                version_number=version.number if version else None,
                model=sums["model"],
                completed=sums["completed"],
                cost_usd=sums["on_tasks"],
                cost_per_task_usd=_divide_cost(on_tasks, sums["completed"]),
                cost_per_million_tokens_usd=_divide_cost(cost and cost * 10**6, sums["tokens"]),
                unpriced_requests=sums["unpriced"],
            )
            found.append(row)
    return found


def _divide_cost(amount: Decimal | None, count: int) -> Decimal | None:
    return round_usd(amount / count) if amount is not None and count else None
