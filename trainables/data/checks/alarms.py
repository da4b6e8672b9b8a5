"""What the shortcut checks found, in words. Quick commands read this module, so it imports no NumPy."""

from collections.abc import Callable, Mapping
from typing import Any

# By the name of each check: its `auroc`, whether that is an `alarm`, and the `class` that it tells best. `files` names
# the property `by` which it does, and a group its `column`.
Shortcuts = Mapping[str, Mapping[str, Any]]
Quote = Callable[[str], str]  # for users' text

FILES, BORDER = "files", "border"
UNCHECKED = {"auroc": None, "alarm": False, "class": None}
ALARMING = 0.8  # the AUROC from which a check raises an alarm, if chance cannot explain it
PREDICTS = 0.7  # the AUROC from which a column is pointed out. The files, which no disease touches, then raise an alarm
LEAD = "Shortcut alarm: the labels can be told without seeing the disease."
ADVICE = (
    "The classes may come from different hospitals, scanners or kinds of patient. A model can learn that instead, and "
    "then fails elsewhere, however well it scores here. Take every class from the same sources, or test the model on "
    "another hospital's images by naming them under `tests`."
)


def checked(shortcuts: Shortcuts) -> Shortcuts:
    return {name: found for name, found in shortcuts.items() if found["auroc"] is not None}


def alarm(shortcuts: Shortcuts, quote: Quote = repr) -> str:
    """What was found and what to do next, in sentences that follow `LEAD`. It is empty if there is no alarm."""
    findings = [finding(name, found, quote) for name, found in shortcuts.items() if found["alarm"]]
    return " ".join([*findings, ADVICE]) if findings else ""


def verdict(found: Mapping[str, Any]) -> str:
    if found["alarm"]:
        return "alarm"
    return "too few patients to tell" if found["auroc"] >= ALARMING else "passed"


def source_of(name: str, found: Mapping[str, Any], quote: Quote = repr) -> str:
    """What a check looks at."""
    return {FILES: "the files' properties", BORDER: "the images' border"}.get(name) or (
        f"the column {quote(found['column'])}"
    )


def finding(name: str, found: Mapping[str, Any], quote: Quote = repr) -> str:
    target = quote(found["class"]) if found["class"] else "having any finding"
    above_all = f", above all from their {found['by']}" if found.get("by") else ""
    source = source_of(name, found, quote)
    return f"From {source} alone, {target} is predicted at AUROC {found['auroc']:.2f}{above_all}."
