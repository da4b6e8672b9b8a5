import re
from dataclasses import fields
from pathlib import Path

import pytest

from search_spaces.loading import PRESETS
from search_spaces.schema import Own, Resources, Search, SweepFile, Tracking
from trainables.settings import Augment, Network, Training

PAGE = (Path(__file__).parents[2] / "docs/sweep-file.md").read_text()
NAMED = {part for code in re.findall(r"`([\w.-]+)[^`\n]*`", PAGE) for part in code.split(".")}


@pytest.mark.parametrize("section", [SweepFile, Search, Resources, Tracking, Own, Training, Augment, Network])
def test_the_manual_names_every_key(section):
    assert [field.name for field in fields(section) if field.name not in NAMED] == []


def test_the_manual_names_every_preset():
    assert PRESETS.keys() <= NAMED
