"""Which side of a canary a caller is on. The registry and its clients must agree on this."""

from hashlib import sha256


def is_in_canary(version_id: str, key: str, percent: float) -> bool:
    """Raising the percentage keeps every member, and another version draws other members."""
    digest = sha256(f"{version_id}:{key}".encode(errors="surrogatepass")).digest()
    return int.from_bytes(digest[:4]) % 10_000 < percent * 100
