"""The prompt cache, with one method for each way of caching that the providers' guides describe."""

import hashlib
import json
import time
from collections import Counter
from dataclasses import dataclass, field
from itertools import accumulate

SECONDS = {"5m": 300, "30m": 1800, "1h": 3600, "12h": 43_200, "24h": 86_400, "in_memory": 300}


@dataclass
class Usage:
    total: int
    read: int = 0
    writes: Counter = field(default_factory=Counter)  # Tokens by lifetime.

    @property
    def written(self):
        return self.writes.total()

    @property
    def uncached(self):
        return self.total - self.read - self.written


class Cache:
    """Entries by the hash of their prefix.

    In each method, `settings` maps a section to the settings whose change voids that section and
    all that follows it.
    """

    def __init__(self):
        self._entries = {}
        self._seen = set()
        self.skipped_seconds = 0

    def use_markers(self, blocks, settings, minimum, *, joins_tool_runs=False):
        """Claude and Nova write at each marker, and look back 20 positions from each."""
        positions = [
            index
            for index, (block, after) in enumerate(zip(blocks, [*blocks[1:], None], strict=False))
            if not (
                joins_tool_runs
                and not block.marker
                and after
                and block.kind == after.kind in ("call", "result")
            )
        ]
        writes = {index: block.marker for index, block in enumerate(blocks) if block.marker}
        lookups = {at for index in writes for at in [p for p in positions if p <= index][-20:]}
        return self._use_entries(blocks, settings, minimum, lookups, writes)

    def use_breakpoints(self, blocks, settings, minimum, options):
        """GPT-5.6 and later write at explicit breakpoints, and after the latest input message."""
        explicit = [index for index, block in enumerate(blocks) if block.marker]
        lookups, written = set(explicit[-80:]), explicit[-4:]
        if options.get("mode") != "explicit":
            ends = [
                index
                for index, block in enumerate(blocks)
                if block.ends_message and block.role != "assistant"
            ]
            opening = [index for index in ends if blocks[index].section == "system"]
            lookups.update(ends[-21:], opening[-1:])
            written = explicit[-3:] + ends[-1:]
        writes = {at: blocks[at].marker or options.get("ttl") or "30m" for at in sorted(written)}
        return self._use_entries(blocks, settings, minimum, lookups, writes)

    def use_units(self, blocks, settings):
        """DeepSeek stores each whole input, and a prefix once two requests have shared it."""
        keys = _hash_blocks(blocks, settings)
        shared = [index for index, key in enumerate(keys) if key in self._seen]
        self._seen.update(keys)
        writes = dict.fromkeys([*shared[-1:], len(blocks) - 1], "12h")
        usage = self._use_entries(blocks, settings, 0, range(len(blocks)), writes)
        return Usage(usage.total, usage.read)

    def use_steps(self, blocks, settings, model, lifetime="5m"):
        """Other models store the prompt in steps of tokens, and report no writes."""
        text = "".join(block.rendered for block in blocks)
        usage = Usage(len(text) // 4)
        if not model.cache:
            return usage
        digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode())
        for end in range(model.step, usage.total + 1, model.step):
            digest.update(_encode(text[(end - model.step) * 4 : end * 4]))
            if end >= model.minimum:
                if self._renew(digest.digest()):
                    usage.read = end
                self._store(digest.digest(), SECONDS[lifetime])
        return usage

    def _use_entries(self, blocks, settings, minimum, lookups, writes):
        keys = _hash_blocks(blocks, settings)
        ends = list(accumulate(block.tokens for block in blocks))
        hit = next((ends[at] for at in sorted(lookups, reverse=True) if self._renew(keys[at])), 0)
        usage = Usage(ends[-1] if ends else 0, hit)
        for index, lifetime in writes.items():
            if ends[index] >= minimum and not self._renew(keys[index]):
                self._store(keys[index], SECONDS[lifetime])
                usage.writes[lifetime] += max(0, ends[index] - usage.read - usage.written)
        return usage

    def _now(self):
        return time.monotonic() + self.skipped_seconds

    def _store(self, key, seconds):
        self._entries[key] = self._now() + seconds, seconds

    def _renew(self, key):
        """Restart an entry's lifetime, and return whether it was still alive."""
        expiry, seconds = self._entries.get(key, (0, 0))
        if alive := expiry > self._now():
            self._store(key, seconds)
        return alive


def _encode(text):
    return text.encode(errors="surrogatepass")


def _hash_blocks(blocks, settings):
    digest, keys = hashlib.sha256(), []
    salts, salt = {}, []
    for section in ("tools", "system", "messages"):
        salt.append(settings.get(section))
        salts[section] = json.dumps(salt, sort_keys=True)
    for block in blocks:
        digest.update(_encode(salts[block.section] + block.rendered))
        keys.append(digest.digest())
    return keys
