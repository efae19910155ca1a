"""Cost per completed task, which shows a model that is cheaper per token and dearer per task."""

from decimal import Decimal

from django.db.models import F, Sum

from metrics.models import Rollup
from metrics.reports.history import History
from metrics.reports.report import TaskCost
from metrics.reports.scope import Scope
from metrics.reports.weeks import Week
from prefixledger.money import dollars


def task_costs(scope: Scope, week: Week, history: History) -> list[TaskCost]:
    """By prefix, version and model, for the prefixes that completed any task."""
    rows = scope.slices(Rollup, week)
    with_tasks = set(rows.filter(completed_tasks__gt=0).values_list("prefix", flat=True).distinct())
    if not with_tasks:
        return []
    sums = rows.values_list("prefix", "version", "model").annotate(
        *(Sum(name) for name in ("completed_tasks", "task_usd", "cost_usd")),
        tokens=Sum(F("input_tokens") + F("output_tokens")),
    )
    found = []
    for prefix, pk, model, done, on_tasks, cost, tokens in sums.order_by(
        "prefix__name", "version_id", "model"
    ):
        if prefix in with_tasks and (done or on_tasks):
            version = history.versions.get(pk)
            row = TaskCost(
                prefix=scope.prefixes[prefix].name if prefix else None,
                version=version.digest if version else None,
                version_number=version.number if version else None,
                model=model,
                completed=done,
                cost_usd=on_tasks,
                cost_per_task_usd=_per(on_tasks, done),
                cost_per_million_tokens_usd=_per(cost and cost * 10**6, tokens),
            )
            found.append(row)
    return found


def _per(amount: Decimal | None, count: int) -> Decimal | None:
    return dollars(amount / count) if amount is not None and count else None
