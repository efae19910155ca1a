from metrics.models.advice import AdviceSheet
from metrics.models.buckets import Bucket, Organisation
from metrics.models.events import Calibration, Event, Labels, Mapping, Seal
from metrics.models.inbox import Batch, Bookmark, Dirty
from metrics.models.prices import Price
from metrics.models.reports import Edition
from metrics.models.rollups import Miss, Rollup
from metrics.models.watch import Alert, Verdict

__all__ = [
    "AdviceSheet",
    "Alert",
    "Batch",
    "Bookmark",
    "Bucket",
    "Calibration",
    "Dirty",
    "Edition",
    "Event",
    "Labels",
    "Mapping",
    "Miss",
    "Organisation",
    "Price",
    "Rollup",
    "Seal",
    "Verdict",
]
