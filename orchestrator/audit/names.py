"""The names of classes and findings: which two are the same, and which one joins several."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from difflib import SequenceMatcher

import pandas as pd

from trainables.data.importers import chestxray14
from trainables.data.importers.chest_releases import CHEXPERT
from trainables.data.sheets.lists import SEPARATORS, lists_among, plain_parts, with_lists
from trainables.data.sheets.words import folded, words_in

KNOWN_FINDINGS = frozenset(map(folded, (*CHEXPERT.findings, *chestxray14.FINDINGS)))
# A sign inside a word, or a full stop after it. Those of `-1`, `1.5`, `-ve` and `ER-` tell classes apart.
INNER_SIGNS = re.compile(r"(?<=[^\W\d_])(?:[-./](?=\w)|\.)|(?<=\d)[-./](?=[^\W\d])")
# One data set's `Effusion` is another's `Pleural Effusion`. These words and endings make no other finding.
NEEDLESS = re.compile(r"^(?:lung|pulmonary|airspace|pleural(?=effusion|thickening))|[ao](?=e)|(?<!s)s$|(?<=ss)es$")
SAME = {"infiltrate": "infiltration", "opacitie": "opacity", "atelectase": "atelectasi"}


def class_key(name: str) -> str:
    """For comparing classes. `Pleural_Effusion` is R's `Pleural.Effusion`, and both `class_1` and `True` are `1`."""
    own = INNER_SIGNS.sub("", unicodedata.normalize("NFKC", name.lstrip("#'") or name))
    own = re.sub(r"^[(\[](.+)[)\]]$", r"\1", folded(own))
    own = re.sub(r"^(?:class|label|\+)?(-?\d+)(?:\.0+)?$", r"\1", own)
    return {"true": "1", "false": "0"}.get(own, own)


def finding_key(name: str) -> str:
    """A looser key, which `Effusion`, `Pleural Effusion` and `effusions` share."""
    key = NEEDLESS.sub("", class_key(name))
    return SAME.get(key, key) if len(key) > 3 else class_key(name)


def counterparts(ours: Iterable[str], theirs: Iterable[str]) -> dict[str, str]:
    """Their name for each of ours that they have. The looser key counts only where it leaves no choice."""
    found: dict[str, str] = {}
    ours, theirs = list(ours), list(theirs)
    for key in (class_key, finding_key):
        candidates: dict[str, tuple[list[str], list[str]]] = {}
        for side, names in enumerate((ours, theirs)):
            for name in names:
                candidates.setdefault(key(name), ([], []))[side].append(name)
        found |= {own[0]: other[0] for own, other in candidates.values() if len(own) == len(other) == 1}
        taken = set(found.values())
        ours, theirs = [name for name in ours if name not in found], [name for name in theirs if name not in taken]
    return found


def may_mean(label: str, finding: str) -> bool:
    """Whether a label that is not this finding's name holds it, as `Left Mass` holds `Mass`, or misspells it."""
    if finding_key(label) == finding_key(finding):
        return True
    words, wanted = words_in(label), words_in(finding)
    if is_known(label) or not wanted or not set(re.findall(r"\d+", finding)) <= set(re.findall(r"\d+", label)):
        return False
    return all(any(_is_spelt_like(word, one) for word in words) for one in wanted)


def is_known(name: str) -> bool:
    """Whether it is a finding of the public chest X-ray sets. Two of those with different keys are two findings."""
    return folded(name) in KNOWN_FINDINGS


def _is_spelt_like(word: str, other: str) -> bool:
    is_close = len(other) > 3 and word[:2] == other[:2] and SequenceMatcher(None, word, other).ratio() >= 0.8
    return word == other or is_close


def with_lists_parted(cells: pd.Series, findings: Collection[str]) -> pd.Series:
    """With `Edema|Mass` for `Edema Mass` or `Edema+Mass`. `findings` are those that have a probability."""
    scored = {*map(class_key, findings), *map(folded, findings)}
    parts = {cell: plain_parts(cell) for cell in cells.unique() if class_key(cell) not in scored}
    for separator in (*SEPARATORS, "-", "_", "\n"):
        names = sorted({name for own in parts.values() for name in own})
        lists = lists_among(names, separator, scored | KNOWN_FINDINGS)
        parts = {cell: [part for name in own for part in lists[name]] for cell, own in parts.items()}
    return with_lists(cells, parts)


def unquoted(cell: str) -> str:
    """Without the `'` that keeps a spreadsheet from running text such as `-ve` as a formula."""
    return re.sub(r"^'(?=[-+=@])", "", cell)
