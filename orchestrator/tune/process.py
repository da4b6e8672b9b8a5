"""What each Ray process with a job does: it takes the driver's setup, and passes on what it logs and prints."""

import logging
import os
import sys
from dataclasses import dataclass, replace
from logging.handlers import BufferingHandler

from orchestrator.worker.printed import Printed
from orchestrator.worker.protocol import JobUpdate


@dataclass(frozen=True)
class LocalSetup:
    """What the workers of a private Ray take over from the driver."""

    home: str  # Ray starts them in a scratch home, but ~/.aws and the caches of weights are in the user's
    path: tuple[str, ...]  # the driver's `sys.path`

    def apply(self) -> None:
        os.environ["HOME"] = self.home
        sys.path += [folder for folder in self.path if folder not in sys.path]


class CapturedOutput:
    """Collects this process's warnings and prints from now on."""

    def __init__(self) -> None:
        self.warnings = BufferingHandler(capacity=1000)
        self.warnings.setLevel(logging.WARNING)
        for package in ("trainables", "orchestrator"):
            logging.getLogger(package).addHandler(self.warnings)
        self.printed = Printed()
        sys.stdout, sys.stderr = self.printed.watching(sys.stdout), self.printed.watching(sys.stderr)

    def added_to(self, update: JobUpdate) -> JobUpdate:
        """The update, with all that has been collected since the last one."""
        notes = [record.getMessage() for record in self.warnings.buffer]
        self.warnings.flush()
        return replace(update, notes=update.notes + notes, printed=update.printed + self.printed.take())
