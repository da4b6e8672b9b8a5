"""Runs decoders in child processes, since a damaged file can make a C library abort or hang.

A child serves one thread at a time, and is kept for the next file. It is a plain subprocess, because `multiprocessing`
would run the user's script again, and because one death there fails the work of a whole pool.
"""

import atexit
import faulthandler
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from trainables.data.decoding.pixels import Unreadable

MAX_SECONDS = 120  # for one file; the largest take a few seconds

Result = TypeVar("Result")


class Child:
    """A Python process that calls the functions that it is sent."""

    def __init__(self) -> None:
        search_path = os.pathsep.join(os.path.abspath(folder) for folder in sys.path)  # noqa: PTH100
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": search_path, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,  # so that Ctrl-C is not taken for a damaged file
        )
        try:
            self.call(os.getpid)
        except Unreadable:
            self.stop()
            raise ChildProcessError(f"Cannot start `{sys.executable} -m {__name__}`, which decodes images.") from None

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """The function's result, or the exception that it raised."""
        assert self.process.stdin
        assert self.process.stdout
        try:
            pickle.dump((function, arguments, MAX_SECONDS), self.process.stdin, pickle.HIGHEST_PROTOCOL)
            self.process.stdin.flush()
            return pickle.load(self.process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            raise Unreadable("it is damaged (its decoder crashed, hung or ran out of memory)") from None

    def stop(self) -> None:
        self.process.kill()
        with suppress(OSError), self.process:  # which closes the pipes and waits
            pass


_idle: list[Child] = []


def isolated(function: Callable[[bytes], Result], content: bytes) -> Result:
    """`function(content)`, run in a child. The function must be one that a module defines at its top level."""
    child = _take_idle() or Child()
    try:
        answer = child.call(function, content)
    except BaseException:
        child.stop()
        raise
    _idle.append(child)
    if isinstance(answer, Exception):
        raise answer
    return answer


@atexit.register
def stop_idle() -> None:
    """Frees the memory of the children that are not at work."""
    for child in iter(_take_idle, None):
        child.stop()


def _take_idle() -> Child | None:
    with suppress(IndexError):
        while True:
            child = _idle.pop()
            # After a fork, the parent's children also count as ended, so two processes never share one.
            if child.process.poll() is None:
                return child
    return None


def _serve() -> None:
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core dump would hold a patient's image
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a decoder prints must not mix with the answers
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        pickle.dump(_answer(), answers, pickle.HIGHEST_PROTOCOL)
        answers.flush()


def _answer() -> Any:
    function, arguments, seconds = pickle.load(sys.stdin.buffer)
    faulthandler.dump_traceback_later(seconds, exit=True)
    try:
        return function(*arguments)
    except (Unreadable, ImportError) as error:
        return error
    except Exception as error:  # the decoders' own kinds do not all survive pickling
        return Unreadable.because_of(error)
    finally:
        faulthandler.cancel_dump_traceback_later()


if __name__ == "__main__":
    _serve()
