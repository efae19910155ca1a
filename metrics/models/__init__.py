from metrics.models.events import Calibration, Event, Mapping, Seal
from metrics.models.inbox import Batch, Bookmark, Dirty
from metrics.models.prices import Price
from metrics.models.rollups import Miss, Rollup

__all__ = [
    "Batch",
    "Bookmark",
    "Calibration",
    "Dirty",
    "Event",
    "Mapping",
    "Miss",
    "Price",
    "Rollup",
    "Seal",
]
