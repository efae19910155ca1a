"""The tables of usage, and of the figures, reports and alerts that come from it."""

from metrics.models.advice import StoredAdvice
from metrics.models.buckets import Bucket, Organisation
from metrics.models.events import Calibration, Copy, Event, Labels, Mapping, RetentionCutoff
from metrics.models.inbox import (
    Batch,
    PendingCalls,
    PendingRebuild,
    PendingVerdicts,
    RecentTrace,
    ReleaseCursor,
    SplitTrace,
)
from metrics.models.prices import LoadedPriceList, Price
from metrics.models.reports import PendingReport, ReportRevision, ReportSnapshot, RollupChange
from metrics.models.rollups import CacheRun, Miss, MissCause, Rollup
from metrics.models.uploads import Upload, UploadPart
from metrics.models.watch import Alert, Verdict, VerdictOutcome

__all__ = [
    "Alert",
    "Batch",
    "Bucket",
    "CacheRun",
    "Calibration",
    "Copy",
    "Event",
    "Labels",
    "LoadedPriceList",
    "Mapping",
    "Miss",
    "MissCause",
    "Organisation",
    "PendingCalls",
    "PendingRebuild",
    "PendingReport",
    "PendingVerdicts",
    "Price",
    "RecentTrace",
    "ReleaseCursor",
    "ReportRevision",
    "ReportSnapshot",
    "RetentionCutoff",
    "Rollup",
    "RollupChange",
    "SplitTrace",
    "StoredAdvice",
    "Upload",
    "UploadPart",
    "Verdict",
    "VerdictOutcome",
]
