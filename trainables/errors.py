"""The failures that a user can mend. They are shown as a message, never as a traceback."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches


class JemsweepError(Exception):
    """Something failed, and the message says what."""


class InputError(JemsweepError):
    """The user's input is wrong. The message names the file, key or row, and the fix."""


@contextmanager
def blaming(source: str) -> Iterator[None]:
    """Puts the file or key that is at fault before the message of bad input."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or all of them if none is near."""
    spelt = {choice.lower(): choice for choice in choices}
    close = get_close_matches(word.lower(), spelt, n=1)
    if close:
        return f"Did you mean {spelt[close[0]]!r}?"
    return f"Choose from: {some(list(spelt.values()), 24)}." if spelt else "There are none."


def gist(error: Exception) -> str:
    """A library's error in one line."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


def some(items: Sequence[str], most: int = 5, separator: str = ", ") -> str:
    """The first few items, and how many more there are."""
    more = [f"and {len(items) - most} more"] if len(items) > most else []
    return separator.join([*items[:most], *more])
