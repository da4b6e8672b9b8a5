"""What the words in a sheet or a path mean, however they are spelt."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence

import pandas as pd

from trainables.errors import InputError, suggestion

TRAIT_HEADERS = {
    "age": ("age", "patient age"),
    "sex": ("sex", "patient sex", "gender", "patient gender"),
    "view": ("view", "view position", "AP/PA"),
}
TRAITS = tuple(TRAIT_HEADERS)  # facts about an image by which results are broken down
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
# As R, pandas, SAS, databases and spreadsheets write a missing value. "None" is left out, since it is often a class.
MISSING_WORDS = (
    *("na", "n/a", "n.a.", "<na>", "nan", "null", "\\n", "(blank)", "missing", "?", ".", "--"),
    *("#n/a", "#nv", "#na", "#value!", "#ref!", "#null!", "#name?", "#div/0!", "#num!"),
)
NO_FINDING_WORDS = ("nofinding", "nofindings", "none")
WELL_WORDS = ("normal", "healthy", "benign", "uninfected")  # which may be one word of several, as in `Normal cases`
HEALTHY_WORDS = (*NO_FINDING_WORDS, *WELL_WORDS, "control", "controls", "negative", "neg", "absent", "no", "false")
DENIALS = ("no", "non", "not", "without")
NO_AND_YES = (("0", "1"), ("-1", "1"), ("-", "+"), ("n", "y"))
CLUTTER = ("thumbs.db", "desktop.ini", "__macosx", "dicomdir", "lost+found")


def tidy(text: str) -> str:
    """The text without outer spaces, and with each accent joined to its letter, which macOS stores apart."""
    return unicodedata.normalize("NFC", text).strip()


def folded(name: str) -> str:
    """A name for comparing: in lower case, and without spaces or underscores."""
    return re.sub(r"[\s_]+", "", tidy(name).casefold())


def header_key(header: str) -> str:
    """A header for comparing. Punctuation does not count either, since R turns `AP/PA` into `AP.PA`."""
    return re.sub(r"[-/.]", "", folded(header))


def one_spelling(names: pd.Series, key: Callable[[str], str]) -> pd.Series:
    """Names with the same key, such as `Normal` and `normal`, are one name, spelt as it is most often."""
    counts = names.value_counts().sort_index().sort_values(kind="stable")
    commonest = {key(name): name for name in counts.index}
    return names.map({name: commonest[key(name)] for name in counts.index})


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING_WORDS


def means_no_finding(name: str) -> bool:
    """Whether a name stands for the absence of all the findings, and so is no finding itself."""
    return folded(name) in NO_FINDING_WORDS


def is_healthy(name: str, classes: Iterable[str] = ()) -> bool:
    """Whether a class is the healthy one: by its name, or as `non-COVID` is beside `COVID`, and `0` beside `1`."""
    words, key = words_in(name), header_key(name)
    if key in HEALTHY_WORDS:
        return True
    if not set(words).isdisjoint(WELL_WORDS):
        return set(words).isdisjoint(DENIALS)
    others = [other for other in classes if other != name]
    if len(others) == 1 and _is_opposite(folded(name), folded(others[0])):
        return True
    diseases = [header_key(other) for other in others if not is_healthy(other)]
    if len(words) > 1 and words[0] in DENIALS:  # `non-Hodgkin` is a disease too, so `non` must deny another class
        return bool(diseases) if words[0] != "non" else any(key.removeprefix("non") in other for other in diseases)
    return any(key == denial + other for other in diseases for denial in DENIALS)


def _is_opposite(no: str, yes: str) -> bool:
    """Whether two names say no and yes, as `0` and `1` or `COVID negative` and `COVID positive` do."""
    return (no, yes) in NO_AND_YES or ("neg" in no and no.replace("negative", "positive").replace("neg", "pos") == yes)


def positive_class(classes: Sequence[str], asked: str | None = None) -> str | None:
    """The class that was asked for; or else, of two, the one that is not the healthy one, if their names tell."""
    if asked is not None:
        if matches := [name for name in classes if folded(name) == folded(asked)]:
            return asked if asked in matches else matches[0]
        raise InputError(f"The positive class {asked!r} is none of the classes. {suggestion(asked, classes)}")
    diseases = [name for name in classes if not is_healthy(name, classes)]
    return diseases[0] if len(classes) == 2 and len(diseases) == 1 else None


def words_in(name: str) -> list[str]:
    """In lower case, and without digits or signs: `Train_Set2` and `trainSet` both have `train` and `set`."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def split_named(name: str) -> str:
    """The split that a name such as `Train_Set`, `testData` or `val2017` stands for, or ""."""
    words = [re.sub(r"(data|set|images|imgs)+$", "", word) for word in words_in(name)]
    splits = {SPLIT_NAMES.get(word, "") for word in words} - {""}
    if splits == {"train", "val"} or "trainval" in words:  # validation patients are then drawn from it
        return "train"
    return splits.pop() if len(splits) == 1 else ""


def in_order(labels: Sequence[str] | pd.Series) -> tuple[str, ...]:
    """The distinct labels: numbers by value, then the others by the alphabet."""
    return tuple(sorted(set(labels), key=lambda label: (0, int(label), label) if label.isdecimal() else (1, 0, label)))


def printable(name: str) -> str:
    r"""A file's name as valid text. A byte that is not UTF-8 is written out, as in `r\xf6ntgen.png`."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name.lower() in CLUTTER
