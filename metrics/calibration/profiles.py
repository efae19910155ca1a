"""Calibrations, in the form in which calls are judged by them."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import groupby
from operator import attrgetter

from metrics.calibration import sizes
from metrics.models import Calibration
from metrics.rollups.causes import CacheProfile, CacheProfiles
from prefixledger.cache.rules import get_rule


def load_profiles(prefix_ids: Iterable[int]) -> defaultdict[int, CacheProfiles]:
    keys = ("prefix_id", "version_id", "model")
    rows = Calibration.objects.filter(prefix__in=list(prefix_ids)).order_by(*keys)
    values = ("lifetime", "tokens", "stable_share", "measured", "history_share")
    found: defaultdict[int, CacheProfiles] = defaultdict(CacheProfiles)
    for prefix, group in groupby(
        rows.values_list(*keys, *values, named=True), attrgetter("prefix_id")
    ):
        share = 0.0
        for row in group:
            # A version that never hits cannot show its share, so it takes the one before it.
            share = share if row.history_share is None else row.history_share
            rule = get_rule(row.model)
            found[prefix][row.version_id, row.model] = CacheProfile(
                rule=rule,
                lifetime=row.lifetime,
                size=row.tokens,
                stable=sizes.count_stable_tokens(rule, row.tokens, row.stable_share),
                measured=row.measured,
                history_share=share,
            )
    return found
