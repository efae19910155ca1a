"""Finding the few calls that are large enough to bend a period's sums by themselves."""

from datetime import datetime
from heapq import nlargest
from operator import itemgetter

from metrics.calibration.sizes import find_outlier_limit
from metrics.models import Rollup
from metrics.periods import quarter_of
from metrics.rollups.accounting import AccountingContext
from metrics.rollups.figures import FigureRow
from metrics.rollups.tallies import tally_calls

MAX_OUTLIERS = 3
"""Any more are a change in the traffic, which its owners should hear about."""
MAX_CALLS = 20_000
"""A busier period is not read call by call, because one call counts for little in it."""


def list_outliers(prefix: int, start: datetime, end: datetime, figure: str) -> list[FigureRow]:
    """Return a row of `Rollup` figures for each call whose `figure` is far above the others'."""
    rollups = Rollup.objects.quarters(start, end).filter(prefix=prefix, batched=False)
    counts = list(rollups.values_list("start", "requests"))
    if sum(requests for _, requests in counts) > MAX_CALLS:
        return []
    quarters = sorted({quarter_of(start.timestamp()) for start, _ in counts})
    calls = AccountingContext([prefix]).cost_calls({prefix: quarters})
    rows = [tally.build_rollup_row() for call in calls for tally in tally_calls([call])]
    rows = [row for row in rows if row[figure] and not row["batched"]]
    limit = find_outlier_limit([row[figure] for row in rows] or [0])
    return nlargest(MAX_OUTLIERS, (r for r in rows if r[figure] > limit), key=itemgetter(figure))
