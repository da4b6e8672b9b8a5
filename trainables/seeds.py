"""Seeds derived from names and counters, so that no random state has to be carried around or stored."""

from hashlib import sha256


def derive(*parts: int | str) -> int:
    """A 63-bit number that depends on these parts alone, on any machine."""
    return int.from_bytes(sha256(repr(parts).encode()).digest()[:8]) >> 1
