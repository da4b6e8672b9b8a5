"""How many jobs are handed to Tune at once: those that fit, and a few that wait."""

import math
import time
from collections.abc import Callable

RECOUNT = 1.0  # seconds between two looks at the cluster's size
GROWING = 600.0  # seconds after it last grew, for which a cluster is taken to be able to grow further
WAITING = 8  # jobs that wait for a cluster that is empty or growing, at least


class Slots:
    """An autoscaler adds only the nodes that waiting jobs ask for, but a job proposed early is less well guided.

    So one job waits, which takes over the next free worker. Many wait only while the cluster is empty or growing.
    """

    def __init__(self, fitting: Callable[[], int]) -> None:
        self.fitting = fitting
        self._fit = fitting()
        self._counted = time.monotonic()
        self._grew = -math.inf

    def __call__(self) -> int:
        now = time.monotonic()
        if now - self._counted >= RECOUNT:
            before, self._fit, self._counted = self._fit, self.fitting(), now
            if self._fit > before:
                self._grew = now
        growing = self._fit == 0 or now - self._grew < GROWING
        return self._fit + (max(WAITING, self._fit) if growing else 1)
