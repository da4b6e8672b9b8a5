"""Keeps what a worker prints, so that the output of a user's own module reaches the sweep's log."""

from collections import deque
from typing import Any, TextIO

MAX_WRITES = 2_000  # kept between two updates. A `print` makes two, and the newest stay
MAX_CHARACTERS = 20_000  # in one update, so that a print in a loop cannot swamp the log


class Printed:
    """The text that has been written to some streams since it was last taken."""

    def __init__(self) -> None:
        self._writes: deque[str] = deque()
        self._dropped = False

    def watching(self, stream: TextIO) -> Any:
        """A stand-in for `sys.stdout` or `sys.stderr`."""
        return _Tee(stream, self)

    def add(self, text: str) -> None:
        self._writes.append(text)
        if len(self._writes) > MAX_WRITES:
            self._writes.popleft()
            self._dropped = True

    def take(self) -> str:
        writes, self._writes = self._writes, deque()
        text = "".join(writes)
        if self._dropped or len(text) > MAX_CHARACTERS:
            text = "(Too much was printed, so only the end is kept.)\n" + text[-MAX_CHARACTERS:]
        self._dropped = False
        return text


class _Tee:
    """A stream that also hands what is written to it to a `Printed`."""

    def __init__(self, stream: TextIO, printed: Printed) -> None:
        self._stream, self._printed = stream, printed

    def write(self, text: str) -> int:
        written = self._stream.write(text)
        self._printed.add(text)
        return written

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
