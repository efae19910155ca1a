"""Calibrations, in the form in which calls are judged by them."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import groupby
from operator import attrgetter

from metrics.accounting import sizes
from metrics.accounting.causes import Profile, Profiles
from metrics.models import Calibration
from prefixledger.rules import rule_for


def profiles_of(prefix_ids: Iterable[int]) -> defaultdict[int, Profiles]:
    keys = ("prefix_id", "version_id", "model")
    rows = Calibration.objects.filter(prefix__in=list(prefix_ids)).order_by(*keys)
    values = ("lifetime", "tokens", "stable_share", "measured", "history_share")
    found: defaultdict[int, Profiles] = defaultdict(Profiles)
    for prefix, group in groupby(
        rows.values_list(*keys, *values, named=True), attrgetter("prefix_id")
    ):
        share = 0.0
        for row in group:
            # A version that never hits cannot show its share, so it takes the one before it.
            share = share if row.history_share is None else row.history_share
            rule = rule_for(row.model)
            found[prefix][row.version_id, row.model] = Profile(
                rule=rule,
                lifetime=row.lifetime,
                size=row.tokens,
                stable=sizes.stable_tokens(rule, row.tokens, row.stable_share),
                measured=row.measured,
                history_share=share,
            )
    return found
