import re
import runpy
from pathlib import Path

from search_spaces.json_schema import json_schema
from search_spaces.loading import PRESETS

DOCS = Path(__file__).parents[2] / "docs"


def keys_in(schema):
    """The name and the schema of every key, at any depth, but for those of ranges and of the methods' rules."""
    if isinstance(schema, dict) and schema.get("required") not in (["values"], ["min", "max"]):
        yield from schema.get("properties", {}).items()
        schema = [value for name, value in schema.items() if name != "allOf"]
    if isinstance(schema, list):
        for inner in schema:
            yield from keys_in(inner)


def test_the_page_of_keys_is_up_to_date():
    page = runpy.run_path(str(DOCS / "make_keys.py"))["page"]()
    assert (DOCS / "keys.md").read_text(encoding="utf-8") == page, "Run `python docs/make_keys.py`."


def test_every_key_has_a_meaning_and_a_row():
    keys, page = list(keys_in(json_schema())), (DOCS / "keys.md").read_text(encoding="utf-8")
    assert len(keys) > 150
    assert [name for name, schema in keys if not schema["description"]] == []
    assert [name for name, _ in keys if not re.search(rf"^\|`([\w.]+\.)?{name}`\|", page, re.MULTILINE)] == []


def test_the_manual_names_every_preset():
    page = (DOCS / "sweep-file.md").read_text(encoding="utf-8")
    assert [preset for preset in PRESETS if f"`{preset}`" not in page] == []
