"""Calibrations combined with cache rules, ready for finding the causes of misses."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from metrics.models import Calibration
from prefixledger.cache.rules import CacheRule, get_rule


class CacheProfile(Struct, frozen=True):
    """How one version is cached on one model. Calls with no version get a profile of size 0."""

    rule: CacheRule
    lifetime: int
    size: int = 0
    stable: int | None = None
    """Tokens up to the last cache point ahead of a per-request variable, if there is one."""
    measured: bool = True
    history_share: float = 0.0
    max_history: int = 0
    """The most history to assume that a call with no conversation id has missed."""

    def differs_only_in_history(self, other: "CacheProfile") -> bool:
        """Return whether both give the same misses to every call that has a conversation id."""
        history = {"history_share": other.history_share, "max_history": other.max_history}
        return replace(self, **history) == other


class CacheProfiles(dict[tuple[int, str], CacheProfile]):
    """The profiles of one prefix, by version id and model."""

    def __missing__(self, key: tuple[int, str]) -> CacheProfile:
        rule = get_rule(key[1])
        return self.setdefault(key, CacheProfile(rule, rule.lifetime()))

    @property
    def max_lifetime(self) -> int:
        """How long, in seconds, a call can affect others outside its conversation."""
        return max((profile.lifetime for profile in self.values() if profile.size), default=0)


def load_profiles(prefix_ids: Iterable[int]) -> defaultdict[int, CacheProfiles]:
    rows = Calibration.objects.filter(prefix__in=list(prefix_ids))
    keys = ("prefix_id", "version_id", "model")
    values = ("lifetime", "tokens", "stable_share", "measured", "history_share", "max_history")
    found: defaultdict[int, CacheProfiles] = defaultdict(CacheProfiles)
    history_shares: dict[int, float] = {}
    for row in rows.order_by(*keys).values_list(*keys, *values, named=True):
        # A version with no cache hits has no history share, so it takes the previous one's.
        if row.history_share is not None:
            history_shares[row.prefix_id] = row.history_share
        rule, share = get_rule(row.model), row.stable_share
        history_share = history_shares.get(row.prefix_id, 0.0)
        found[row.prefix_id][row.version_id, row.model] = CacheProfile(
            rule=rule,
            lifetime=row.lifetime,
            size=row.tokens,
            stable=None if share is None else int(rule.count_cacheable(round(row.tokens * share))),
            measured=row.measured,
            history_share=history_share,
            max_history=(row.max_history or 0) if history_share else 0,
        )
    return found
