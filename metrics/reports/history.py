"""The releases behind a report, and how each descends from the others."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from django.conf import settings
from django.db.models import F, QuerySet

from metrics.models import Calibration
from metrics.reports.traffic import ReleaseNode
from metrics.reports.traits import DocumentTraits
from prefixledger.documents.document import Document
from registry.models import Release, Review, Version


class VersionFacts(NamedTuple):
    id: int
    digest: str
    number: int
    author__username: str
    message: str


class ReleaseFacts(NamedTuple):
    id: int
    prefix_id: int
    number: int
    environment__name: str
    version_id: int
    kind: str
    canary: int | None
    previous_id: int | None
    withdraws_id: int | None
    change_id: int | None
    actor: str
    override: str
    created_at: datetime
    verdict__outcome: str | None


class ReleaseHistory:
    """Plain rows, because a report may mention thousands and model instances are slow to make."""

    def __init__(self, prefix_ids: Collection[int]) -> None:
        self.prefix_ids = list(prefix_ids)
        releases = Release.objects.filter(prefix__in=self.prefix_ids).order_by("id")
        versions = Version.objects.filter(prefix__in=self.prefix_ids)
        self.releases = {
            row["id"]: ReleaseFacts(**row) for row in releases.values(*ReleaseFacts._fields)
        }
        self.versions = {
            row["id"]: VersionFacts(**row) for row in versions.values(*VersionFacts._fields)
        }

    @cached_property
    def approvers(self) -> dict[int | None, list[str]]:
        """By change: those whose approval covered what was released."""
        found: dict[int | None, list[str]] = defaultdict(list)
        for change, name in Review.objects.filter(
            change__environment__prefix__in=self.prefix_ids,
            verdict=Review.Verdict.APPROVE,
            revision=F("change__revision"),
        ).values_list("change", "user__username"):
            found[change].append(name)
        return found

    def diff_url(self, release_id: int | None) -> str | None:
        release = self.releases.get(release_id or 0)
        if not release or not release.previous_id:
            return None
        # An aborted canary leaves its own version behind, and not the one that was fully served.
        old = release.withdraws_id or self.releases[release.previous_id].version_id
        digests = self.versions[old].digest, self.versions[release.version_id].digest
        return f"{settings.PUBLIC_URL}/admin/diff/?from={digests[0]}&to={digests[1]}"

    def lineages(self) -> dict[int | None, dict[int, ReleaseNode]]:
        """By prefix, each release with its parent."""
        traits = _parse_traits(Release.objects.filter(prefix__in=self.prefix_ids))
        sizes: dict[int, dict[str, int]] = defaultdict(dict)
        calibrations = Calibration.objects.filter(prefix__in=self.prefix_ids)
        for version, model, tokens in calibrations.values_list("version", "model", "tokens"):
            sizes[version][model] = tokens
        found: dict[int | None, dict[int, ReleaseNode]] = defaultdict(dict)
        latest: dict[tuple[str, int], ReleaseNode] = {}
        for release in self.releases.values():
            lineage, version = found[release.prefix_id], release.version_id
            key = (release.environment__name, version)
            parent = lineage.get(release.previous_id or 0)
            same = latest.get(key)
            if same and release.kind != Release.Kind.RELEASE and self._resumes(release, same):
                parent = same
            served = ReleaseNode(
                release=release.id,
                version=version,
                environment=release.environment__name,
                parent=parent,
                traits=traits[version],
                sizes=sizes[version],
            )
            lineage[release.id] = latest[key] = served
        return found

    def _resumes(self, release: ReleaseFacts, same: ReleaseNode) -> bool:
        """A rollback, a promotion or a wider canary carries on from its version's last release."""
        last = self.releases[same.release or 0]
        widens = last.kind == Release.Kind.CANARY and last.previous_id == release.previous_id
        return release.kind != Release.Kind.CANARY or widens


def _parse_traits(releases: QuerySet[Release]) -> dict[int, DocumentTraits]:
    """Return the traits of each released version, by its id."""
    versions = Version.objects.filter(pk__in=releases.values("version"))
    rows = versions.values_list("pk", "stored").iterator(chunk_size=100)
    return {pk: DocumentTraits.of(Document.loads(stored)) for pk, stored in rows}
