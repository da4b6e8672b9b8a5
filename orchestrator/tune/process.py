"""What each Ray process with a job does: it takes the driver's setup, and passes on what it logs and prints."""

import logging
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from logging.handlers import BufferingHandler
from typing import TYPE_CHECKING, Any, TextIO, TypeVar

if TYPE_CHECKING:
    from orchestrator.worker.protocol import JobUpdate

T = TypeVar("T")

MAX_CHARACTERS = 20_000  # from one stream in one update, so that a print in a loop cannot swamp the log


@dataclass(frozen=True)
class LocalSetup:
    """What the workers of a private Ray take over from the driver."""

    home: str  # Ray starts them in a scratch home, but ~/.aws and the caches of weights are in the user's
    path: tuple[str, ...]  # the driver's `sys.path`

    def apply(self) -> None:
        os.environ["HOME"] = self.home
        sys.path += [folder for folder in self.path if folder not in sys.path]


def called(function: Callable[[], T], local: LocalSetup | None) -> T:
    """Every node runs this at each start of a sweep, so this module imports nothing that takes time."""
    if local:
        local.apply()
    return function()


class Tee:
    """A stream that also keeps what is written to it, so that a user's own prints reach the sweep's log."""

    def __init__(self, stream: TextIO) -> None:
        self._stream, self._kept = stream, ""

    def write(self, text: str) -> int:
        written = self._stream.write(text)
        self._kept = (self._kept + text)[-MAX_CHARACTERS:]
        return written

    def take(self) -> str:
        """What has been written since the last call."""
        text, self._kept = self._kept, ""
        return text if len(text) < MAX_CHARACTERS else f"(Too much was printed, so only the end is kept.)\n{text}"

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class CapturedOutput:
    """Collects this process's warnings and prints from now on."""

    def __init__(self) -> None:
        self.warnings = BufferingHandler(capacity=1000)
        self.warnings.setLevel(logging.WARNING)
        for package in ("trainables", "orchestrator"):
            logging.getLogger(package).addHandler(self.warnings)
        sys.stdout, sys.stderr = self.streams = Tee(sys.stdout), Tee(sys.stderr)

    def added_to(self, update: "JobUpdate") -> "JobUpdate":
        """The update, with all that has been collected since the last one."""
        notes = [record.getMessage() for record in self.warnings.buffer]
        self.warnings.flush()
        printed = "".join(stream.take() for stream in self.streams)
        return replace(update, notes=update.notes + notes, printed=update.printed + printed)
