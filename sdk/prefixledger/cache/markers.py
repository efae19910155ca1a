"""Where a document's cache markers go."""

from collections.abc import Sequence

from prefixledger.cache.rules import CacheRule
from prefixledger.documents.blocks import Block


def place_markers(blocks: Sequence[Block], rule: CacheRule, cache: str) -> dict[int, str]:
    """Mark the end of the prefix, and the last block before each faster-changing variable.

    If that is more markers than the model allows, the last ones are kept, because the fastest
    variables would cost the most.
    """
    if cache == "none" or not rule.needs_marker or not blocks:
        return {}
    ends, fastest = [], 0
    for position, block in enumerate(blocks):
        if (rate := block.rate or 0) > fastest:
            fastest = rate
            ends.append(position - 1)
    ends.append(len(blocks) - 1)
    markable = [
        end for end in ends if end >= 0 and (rule.marks_tools or blocks[end].part != "tools")
    ]
    room = max(rule.max_markers - _count_history_markers(rule), 1)
    return dict.fromkeys(markable[-room:], cache)


def _count_history_markers(rule: CacheRule) -> int:
    # OpenAI looks up only a request's own markers, so the previous turn has to keep its marker.
    return 2 if rule.marker == "breakpoint" else 1
