"""The files that the manual's page on one's own code shows."""

import re
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[1] / "docs/own-code.md"


def save_examples(folder):
    """Each block that a sentence names, as in "This is `mine.py`:"."""
    files = dict(re.findall(r"`(\w+\.(?:py|yaml))`[^`]*:\n\n```\w+\n(.*?)```", PAGE.read_text(), re.DOTALL))
    for name, text in files.items():
        (folder / name).write_text(text)
    return [name.removesuffix(".py") for name in files if name.endswith(".py")]


@contextmanager
def examples_in(folder):
    """They can be imported meanwhile, and are forgotten afterwards."""
    modules = save_examples(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        for name in modules:
            patch.delitem(sys.modules, name, raising=False)
        yield
        for name in modules:
            sys.modules.pop(name, None)
