"""Doing a rollout's work in the background, one prefix at a time, for the person who asked.

A step is marked as done only after its write has committed, so each is safe to repeat. The two
cannot share a transaction, because that would make a rollback wait for the gate's checks.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from celery import shared_task
from django.db import transaction
from django.db.models import Q, QuerySet

from prefixledger.errors import BadInput
from registry import access, jobs
from registry.access import Actor
from registry.errors import Conflict, Forbidden, Refusal
from registry.models import Change, FragmentVersion, Review, Rollout, RolloutJob, RolloutStep
from registry.releasing import changes, releases, reviews, rollouts

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class JobProgress:
    """How far a job has come, counting only the prefixes that the reader may see."""

    job: RolloutJob
    total: int
    done: int
    refused: list[RolloutStep]

    @property
    def is_running(self) -> bool:
        return self.done < self.total

    @property
    def succeeded(self) -> int:
        return self.done - len(self.refused)


@transaction.atomic
def queue_start(*, actor: Actor, target: FragmentVersion, reason: str, environment: str) -> Rollout:
    rollout, behind = rollouts.prepare_rollout(actor, target, reason, environment)
    job = RolloutJob(rollout=rollout, action=RolloutJob.Action.OPEN, reason=reason)
    _queue_job(actor, job, [RolloutStep(environment=env) for env in behind])
    return rollout


@transaction.atomic
def queue_action(*, actor: Actor, rollout: Rollout, action: str) -> None:
    """Queue the approval or release of the changes that are open now, as they are now."""
    steps = [
        RolloutStep(environment=change.environment, change=change, revision=change.revision)
        for change in rollouts.list_open_changes(actor, rollout)
    ]
    _queue_job(actor, RolloutJob(rollout=rollout, action=action), steps)


def list_progress(actor: Actor, rollout: Rollout) -> list[JobProgress]:
    """Return the jobs that are running, and each person's latest of each kind, newest first."""
    visible = Q(environment__prefix__in=access.list_prefixes(actor))
    steps = RolloutStep.objects.filter(visible | Q(change__in=access.list_changes(actor)))
    latest = rollout.jobs.order_by("user_id", "action", "-id").distinct("user_id", "action")
    running = _list_due_steps().values("job")
    shown = rollout.jobs.filter(Q(pk__in=latest.values("pk")) | Q(pk__in=running))
    found = []
    for job in shown.select_related("user"):
        done = list(steps.filter(job=job).values_list("done", flat=True))
        refused = steps.filter(job=job).exclude(refusal="").select_related("environment__prefix")
        found.append(JobProgress(job, len(done), sum(done), list(refused[: sum(done)])))
    return [progress for progress in found if progress.total]


@shared_task(base=jobs.SlowTask, max_running=2)
def run_rollout_jobs() -> None:
    """Do the steps that are due. Those of one rollout are done in the order they were asked for."""
    due = _list_due_steps().order_by("job__rollout_id").values_list("job__rollout", flat=True)
    jobs.process_due_keys(
        "rollout", due.distinct().all, _run_next_step, lambda: jobs.enqueue_task(run_rollout_jobs)
    )


def _list_due_steps() -> QuerySet[RolloutStep]:
    return RolloutStep.objects.filter(done=False)


def _queue_job(actor: Actor, job: RolloutJob, steps: Sequence[RolloutStep]) -> None:
    """Save a job, without the steps that an earlier click has queued already."""
    if actor.is_scoped:
        raise Forbidden("A job has all of an account's rights, so a scoped token cannot start one.")
    job.user = actor.account
    Rollout.objects.select_for_update(no_key=True).get(pk=job.rollout_id)
    alike = _list_due_steps().filter(
        job__rollout=job.rollout, job__action=job.action, job__user=job.user
    )
    queued = set(alike.values_list("environment", "revision"))
    if steps := [step for step in steps if (step.environment_id, step.revision) not in queued]:
        job.save()
        for step in steps:
            step.job = job
        RolloutStep.objects.bulk_create(steps)
        jobs.enqueue_task(run_rollout_jobs)


def _run_next_step(rollout_id: int) -> None:
    # The account is read again for each step, so that a right that was taken away is not used.
    due = _list_due_steps().filter(job__rollout=rollout_id).select_related("job__user")
    if not (step := due.first()):
        return
    try:
        _perform_step(Actor(step.job.user), step)
    except (BadInput, Refusal) as error:
        step.refusal = str(error)
    except jobs.RetryingTask.autoretry_for:
        raise
    except Exception as error:
        logger.exception("Rollout step %s failed", step.pk)
        step.refusal = f"The server failed ({type(error).__name__}). Its log has the details."
    step.done = True
    step.save(update_fields=["done", "refusal"])


def _perform_step(actor: Actor, step: RolloutStep) -> None:
    job = step.job
    if step.change_id is None:
        rollouts.open_change(actor, job.rollout, step.environment, job.reason)
        return
    change = changes.get_change(actor, step.change_id)
    if change.revision != step.revision:
        raise Conflict(f"Change {change.pk} has been rebased since you asked. Read it again.")
    if job.action == RolloutJob.Action.APPROVE:
        own = change.reviews.filter(user=job.user, revision=change.revision)
        if not own.filter(verdict=Review.Verdict.APPROVE).exists():
            reviews.approve_change(actor=actor, change=change)
    elif change.status != Change.Status.RELEASED:
        releases.release_change(actor=actor, change=change)
