"""What the user tells an audit, and what it tells the user in return."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, Self, get_args

from trainables.errors import InputError

Scale = Literal["probability", "percent", "logit", "log"]
Uncertain = Literal["ones", "zeros", "ignore"]
Blank = Literal["absent", "unknown"]


@dataclass(frozen=True, kw_only=True)
class AuditOptions:
    """How to read the sheets. What is left out is told from their headers and values."""

    label: tuple[str, ...] = ()  # headers, or patterns of them
    probability: tuple[str, ...] = ()
    patient: str | None = None
    group: tuple[str, ...] = ()
    split: str | None = None
    on: str | None = None  # the column that names an image, or OURS=THEIRS where the sheet of labels has another header
    positive: str | None = None  # the class to find. A single column whose header names no class holds its probability
    scale: Scale | None = None
    multilabel: bool = False
    uncertain: Uncertain | None = None
    blank: Blank | None = None
    sensitivity: float | None = None
    specificity: float | None = None
    threshold: float | None = None
    sheets: int = 1  # how many models' sheets these options are for

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> Self:
        """From the arguments of the command, or of its twin in Python. A DataFrame's headers may be numbers."""
        given = {own.name: arguments[own.name] for own in fields(cls) if arguments.get(own.name) is not None}
        for name in given.keys() & {"label", "probability", "group"}:
            given[name] = tuple(map(str, [given[name]] if isinstance(given[name], str | int) else given[name]))
        if "positive" in given:
            given["positive"] = str(given["positive"])
        return cls(**given)

    def __post_init__(self) -> None:
        for name, choices in (("scale", Scale), ("uncertain", Uncertain), ("blank", Blank)):
            if getattr(self, name) not in (None, *get_args(choices)):
                raise InputError(f"--{name} is {getattr(self, name)!r}. Choose from: {', '.join(get_args(choices))}.")
        if self.threshold is not None and not 0 < self.threshold < 1:
            raise InputError(f"--threshold is {self.threshold}. Give a probability between 0 and 1, such as 0.5.")

    @property
    def headers(self) -> list[str]:
        """All that the user names."""
        single = [self.patient, self.split, *(self.on or "").split("=")]
        return [*self.label, *self.probability, *self.group, *filter(None, single)]


@dataclass
class Remarks:
    """Sentences for the reader, each said once. None names an image or a patient."""

    cautions: list[str] = field(default_factory=list)  # what may change the answer: guesses, and rows left out
    notes: list[str] = field(default_factory=list)  # how the sheets were read
    objections: list[str] = field(default_factory=list)  # clauses that say what stands against trusting the models

    def caution(self, text: str) -> None:
        text = re.sub("`(blank|uncertain)`", r"--\1", text)  # the rules for sheets name a sweep's keys
        if text not in self.cautions:
            self.cautions.append(text)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


def rows(count: int) -> str:
    return "1 row" if count == 1 else f"{count:,} rows"
