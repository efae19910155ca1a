"""Cost per completed task, which shows a model that is cheaper per token and dearer per task."""

from collections import Counter

from django.db import connection
from django.db.models import F, Sum

from metrics.accounting.attribution import timelines
from metrics.models import Rollup
from metrics.periods import quarter_of
from metrics.reports.history import History
from metrics.reports.report import TaskCost
from metrics.reports.scope import Scope
from metrics.reports.weeks import Week
from prefixledger.money import dollars

# A task counts once, for the call that last reported its success.
_COMPLETED = """
    SELECT prefix_id, model, version_id, release_id, environment,
        CASE WHEN version_id = 0 THEN time ELSE 0 END AS at, count(*)
    FROM (
        SELECT DISTINCT ON (prefix_id, task)
            prefix_id, labels_id, version_id, release_id, time
        FROM metrics_event
        WHERE success AND task IS NOT NULL AND NOT extra
            AND quarter >= %s AND quarter < %s AND prefix_id = ANY(%s)
        ORDER BY prefix_id, task, time DESC, digest
    ) AS last_successes JOIN metrics_labels ON id = labels_id
    GROUP BY 1, 2, 3, 4, 5, 6
"""


def task_costs(scope: Scope, week: Week, history: History) -> list[TaskCost]:
    """By prefix, version and model, for the prefixes that completed any task."""
    completed = _completed(scope, week)
    with_tasks = {prefix for prefix, _, _ in completed}
    if not with_tasks:
        return []
    sums = (
        scope.slices(Rollup, week)
        .values_list("prefix", "version", "model")
        .annotate(
            Sum("task_usd"), Sum("cost_usd"), tokens=Sum(F("input_tokens") + F("output_tokens"))
        )
    )
    found = []
    for prefix, pk, model, on_tasks, cost, tokens in sums.order_by(
        "prefix__name", "version_id", "model"
    ):
        done, version = completed[prefix or 0, pk or 0, model], history.versions.get(pk)
        if (prefix or 0) in with_tasks and (done or on_tasks):
            row = TaskCost(
                prefix=scope.prefixes[prefix].name if prefix else None,
                version=version.digest if version else None,
                version_number=version.number if version else None,
                model=model,
                completed=done,
                cost_usd=on_tasks,
                cost_per_task_usd=dollars(on_tasks / done)
                if on_tasks is not None and done
                else None,
                cost_per_million_tokens_usd=dollars(cost * 10**6 / tokens)
                if cost and tokens
                else None,
            )
            found.append(row)
    return found


def _completed(scope: Scope, week: Week) -> Counter[tuple[int, int, str]]:
    prefixes = [*scope.prefixes, *([0] if scope.is_everything else [])]
    quarters = [quarter_of(moment.timestamp()) for moment in (week.start, week.end)]
    with connection.cursor() as cursor:
        cursor.execute(_COMPLETED, [*quarters, prefixes])
        rows = cursor.fetchall()
    timeline = timelines({prefix for prefix, _, version, *_ in rows if not version})
    completed: Counter[tuple[int, int, str]] = Counter()
    for prefix, model, version, release, environment, time, count in rows:
        version = version or timeline[prefix].locate(time, 0, release, environment).version
        completed[prefix, version, model] += count
    return completed
