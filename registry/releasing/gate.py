"""The gate decides whether a change may be released, what is missing, and who can supply it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from django.db.models import Exists, OuterRef, QuerySet

from registry import access
from registry.access import Actor
from registry.models import Change, Grant, Owned, Release, Review, User


@dataclass(frozen=True)
class RequiredApproval:
    """One approval that a change needs."""

    of: str
    # Those whose approval would count. Any admin's also counts for the prefix as a whole.
    approvers: list[User]
    admins_count: bool
    given_by: User | None

    def accepts(self, user: User) -> bool:
        return user in self.approvers or (self.admins_count and user.role == User.Role.ADMIN)

    @property
    def message(self) -> str:
        names = " or ".join(user.username for user in self.approvers)
        who = f"ask {names}" if names else "it has no owner besides the change's own authors"
        return f"It needs approval from an owner of {self.of}: {who}."


@dataclass(frozen=True)
class GateState:
    change: Change
    approvals: list[RequiredApproval]
    needs_rebase: bool
    # The reasons against a release that not even an admin can override.
    conflicts: list[str]

    @property
    def awaited(self) -> list[RequiredApproval]:
        protected = self.change.environment.protected
        return [approval for approval in self.approvals if protected and not approval.given_by]

    @property
    def objections(self) -> list[str]:
        """The missing approvals and failed checks, which an admin can override."""
        protected = self.change.environment.protected
        failed = [check["message"] for check in self.change.checks if protected and check["blocks"]]
        return [approval.message for approval in self.awaited] + failed

    @property
    def missing(self) -> list[str]:
        """Everything that blocks the release, as sentences that say what to do."""
        if self.conflicts or not self.objections:
            return self.conflicts
        how = f'prefixledger release {self.change.pk} --override "REASON"'
        return [*self.objections, f"An admin can release it anyway with an override: {how}"]

    @property
    def is_open(self) -> bool:
        return not self.missing

    def is_contributor(self, user: User) -> bool:
        return user in self.change.contributors.all()

    def can_approve(self, user: User) -> bool:
        return not self.is_contributor(user) and any(each.accepts(user) for each in self.approvals)


def prefetch_details(changes: QuerySet[Change]) -> QuerySet[Change]:
    """Load everything that `evaluate_change` reads, in a fixed number of queries."""
    withdrawals = Release.objects.filter(
        environment=OuterRef("environment"),
        withdraws=OuterRef("version"),
        pk__gt=OuterRef("seen_release"),
    )
    versions = ("version", "base", "environment__live__version", "environment__canary__version")
    owners = ("owner__members", "grants__user", "grants__team__members")
    return (
        changes.annotate(withdrawn_since=Exists(withdrawals))
        .select_related("author", "environment__prefix", "version__prefix", *versions)
        .defer(*(f"{path}__stored" for path in versions))
        .prefetch_related("contributors", "reviews__user")
        .prefetch_related(*(f"environment__prefix__{path}" for path in owners))
        .prefetch_related(*(f"guarded_fragments__{path}" for path in owners))
    )


def load_state(change: Change) -> GateState:
    """Read the change from the database again, and evaluate its gate."""
    return evaluate_change(prefetch_details(Change.objects.filter(pk=change.pk)).get())


def load_states(changes: QuerySet[Change]) -> list[GateState]:
    return [evaluate_change(change) for change in prefetch_details(changes)]


def list_awaiting_review(actor: Actor) -> list[GateState]:
    """List the open changes that need an approval which `actor` can give."""
    user = actor.account
    rows = access.list_changes(actor).filter(status=Change.Status.OPEN).exclude(contributors=user)
    return [
        each
        for each in load_states(rows)
        if not each.needs_rebase and any(approval.accepts(user) for approval in each.awaited)
    ]


def evaluate_change(change: Change) -> GateState:
    """Evaluate the gate for a change that comes from `prefetch_details`."""
    stale = change.status == Change.Status.OPEN and _explain_staleness(change)
    conflicts = [stale] if stale else list(_find_conflicts(change))
    return GateState(change, list(_list_approvals(change)), bool(stale), conflicts)


def _explain_staleness(change: Change) -> str:
    live = change.environment.live_version
    if live and live != change.base:
        return (
            f"Its base is no longer live: version {live.number} is. Rebase it or, to replace that "
            "version whole, propose it again with that as its base."
        )
    if change.withdrawn_since:  # type: ignore[attr-defined]
        return f"{change.version} has been withdrawn since this was proposed. Rebase it."
    return ""


def _find_conflicts(change: Change) -> Iterator[str]:
    running = change.environment.canary
    if change.status != Change.Status.OPEN:
        yield f"It has already been {change.status}."
    elif running and running.version != change.version:
        yield f"A canary of version {running.version.number} is running. Promote or abort it first."
    elif running and (change.canary or 100) <= (running.canary or 0):
        yield f"Its canary is already at {running.canary}%, and can only be raised."


def _list_approvals(change: Change) -> Iterator[RequiredApproval]:
    prefix = change.prefix
    yield _find_approval(change, str(prefix), _list_owners(prefix), admins_count=True)
    owned = {grant.section for grant in prefix.grants.all()}
    for section in filter(owned.__contains__, change.touched):
        yield _find_approval(change, f"the section {section!r}", _list_owners(prefix, section))
    for fragment in change.guarded_fragments.all():
        yield _find_approval(change, f"the fragment {fragment}", _list_owners(fragment))


def _find_approval(
    change: Change, of: str, owners: Iterable[User], admins_count: bool = False
) -> RequiredApproval:
    """Roles are checked now, so an approval lapses when its author loses the role."""
    contributors = change.contributors.all()

    def is_eligible(user: User) -> bool:
        return user.is_active and user.role != User.Role.AGENT and user not in contributors

    approvers = sorted(filter(is_eligible, set(owners)), key=str)
    needed = RequiredApproval(of, approvers, admins_count, given_by=None)
    approved = (
        review.user
        for review in change.reviews.all()
        if review.verdict == Review.Verdict.APPROVE and review.revision == change.revision
    )
    given_by = next(filter(needed.accepts, filter(is_eligible, approved)), None)
    return replace(needed, given_by=given_by)


def _list_owners(subject: Owned, section: str = "") -> Iterator[User]:
    if not section:
        yield from subject.owner.members.all()
    for grant in subject.grants.all():
        if grant.role == Grant.Role.OWNER and grant.section == section:
            yield from grant.users
