"""Runs a function that was written to run to its end as if it were a generator. Imports no torch."""

import os
import threading
from collections.abc import Callable
from queue import SimpleQueue

LAST_WORDS = 60.0  # seconds for which a function that is told to end is waited for


class Abandoned(BaseException):
    """Ends the function. It is no Exception, so that the function's own handlers let it pass."""


class Turns:
    """The function has a thread of its own, but only one of the two ever runs."""

    def __init__(self, function: Callable[[], object]) -> None:
        self.ended = False
        self._abandoned = False
        self._process = os.getpid()
        self._to_function: SimpleQueue[None] = SimpleQueue()
        self._to_caller: SimpleQueue[BaseException | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._run, args=[function], name="loop", daemon=True)

    @property
    def is_inside(self) -> bool:
        """Whether the function is asking, and not a thread or a process that it has started."""
        return threading.current_thread() is self._thread and os.getpid() == self._process

    def resume(self) -> None:
        """Lets the function run until it pauses or ends, and raises what it raises."""
        if self._thread.ident:
            self._to_function.put(None)
        else:
            self._thread.start()
        error = self._to_caller.get()
        if isinstance(error, SystemExit):
            raise RuntimeError(f"the loop called exit({error.code!r})") from error
        if error:
            raise error

    def pause(self) -> None:
        """For the function: waits for the next `resume`."""
        if not self._abandoned:
            self._to_caller.put(None)
            self._to_function.get()
        if self._abandoned:
            raise Abandoned

    def abandon(self) -> None:
        self._abandoned = True
        self._to_function.put(None)
        if self._thread.is_alive():
            self._thread.join(LAST_WORDS)

    def _run(self, function: Callable[[], object]) -> None:
        error = None
        try:
            function()
        except BaseException as raised:  # which is the caller's to handle
            error = raised
        self.ended = True
        self._to_caller.put(None if self._abandoned else error)
