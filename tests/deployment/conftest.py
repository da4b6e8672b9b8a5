import os
import shutil
import warnings
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def root():
    return Path(__file__).parents[2]


@pytest.fixture(scope="session")
def validator(root):
    """Finds a validator by name. CI must have them all."""

    def find(name):
        path = shutil.which(name, path=f"{root / '.tools/bin'}{os.pathsep}{os.environ['PATH']}")
        if not path:
            why = f"{name} is missing. `make test` fetches it with micromamba or conda."
            (pytest.fail if os.environ.get("CI") else pytest.skip)(why)
        return path

    return find


@pytest.fixture(scope="session")
def ray_options():
    """Parses the words after `ray start` with Ray's own parser, and starts nothing."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # Ray Serve's use of pydantic
        from ray.scripts.scripts import start

    return lambda words: start.make_context("start", list(words)).params
