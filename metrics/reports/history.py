"""The releases behind a report, and how each descends from the others."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from django.conf import settings
from django.db.models import F

from metrics.models import Calibration
from metrics.reports.traffic import ReleaseNode
from metrics.rollups.traits import DocumentTraits
from prefixledger.documents.document import Document
from registry.models import Release, Review, Version

_VERSION_FIELDS = ("id", "digest", "number", "author__username")
_RELEASE_FIELDS = (
    *("id", "prefix_id", "number", "environment__name", "version_id", "kind", "previous_id"),
    *("withdraws_id", "change_id", "actor", "override", "created_at", "verdict__outcome"),
)
# By digest. A version never changes, and its traits are far smaller than its document.
_traits_cache: dict[str, DocumentTraits] = {}
_MAX_CACHED_TRAITS = 20_000


class ReleaseHistory:
    """Releases and versions as named tuples, since thousands of model instances would be slow."""

    def __init__(self, prefix_names: Mapping[int, str]) -> None:
        self.prefix_names, self.prefix_ids = prefix_names, list(prefix_names)
        releases = Release.objects.filter(prefix__in=self.prefix_ids).order_by("id")
        versions = Version.objects.filter(prefix__in=self.prefix_ids)
        self.releases = {row.id: row for row in releases.values_list(*_RELEASE_FIELDS, named=True)}
        self.versions = {row.id: row for row in versions.values_list(*_VERSION_FIELDS, named=True)}

    @cached_property
    def approvers(self) -> dict[int | None, list[str]]:
        """The users who approved the released revision of each change, by the change's id."""
        found: dict[int | None, list[str]] = defaultdict(list)
        for change, name in Review.objects.filter(
            change__environment__prefix__in=self.prefix_ids,
            verdict=Review.Verdict.APPROVE,
            revision=F("change__revision"),
        ).values_list("change", "user__username"):
            found[change].append(name)
        return found

    def get_diff_url(self, release_id: int | None) -> str | None:
        release = self.releases.get(release_id or 0)
        if not release or not release.previous_id:
            return None
        # When a canary is aborted, compare with the canary's version and not the control's.
        old = release.withdraws_id or self.releases[release.previous_id].version_id
        digests = self.versions[old].digest, self.versions[release.version_id].digest
        return f"{settings.PUBLIC_URL}/admin/diff/?from={digests[0]}&to={digests[1]}"

    def build_lineages(self) -> dict[int | None, dict[int, ReleaseNode]]:
        """Return each prefix's releases by id, each linked to its parent."""
        traits = self._load_traits()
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
            if same and release.kind != Release.Kind.RELEASE and self._continues(release, same):
                parent = same
            node = ReleaseNode(
                release=release.id,
                version=version,
                environment=release.environment__name,
                parent=parent,
                traits=traits[version],
                sizes=sizes[version],
            )
            lineage[release.id] = latest[key] = node
        return found

    def _load_traits(self) -> dict[int, DocumentTraits]:
        """Return the traits of each released version, and parse only those that are not cached."""
        digests = {
            row.version_id: self.versions[row.version_id].digest for row in self.releases.values()
        }
        traits = {
            pk: known for pk, digest in digests.items() if (known := _traits_cache.get(digest))
        }
        texts = Version.objects.filter(pk__in=digests.keys() - traits).values_list("pk", "stored")
        for pk, text in texts.iterator(chunk_size=100):
            traits[pk] = DocumentTraits.from_document(Document.loads(text))
            if len(_traits_cache) < _MAX_CACHED_TRAITS:
                _traits_cache[digests[pk]] = traits[pk]
        return traits

    def _continues(self, release: Any, same: ReleaseNode) -> bool:
        """A rollback, a promotion or a wider canary continues its version's last release."""
        last = self.releases[same.release or 0]
        widens = last.kind == Release.Kind.CANARY and last.previous_id == release.previous_id
        return release.kind != Release.Kind.CANARY or widens
