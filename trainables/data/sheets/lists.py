"""Cells that join the names of findings in an unusual way, such as by spaces."""

import re
from collections.abc import Collection, Sequence

import pandas as pd

from trainables.data.sheets.words import folded

SEPARATORS = ("#", "+", "&", "/", " and ", " ")  # which may just as well be part of one name
HASH = r"(?<=[^\W\d])\s*#\s*(?=[^\W\d])"  # between two words, and not as in `Grade #2`


def plain_parts(cell: str) -> list[str]:
    """Its names, as far as signs that belong to no name tell them apart."""
    return [name.strip() for name in re.split(f"[|;]|{HASH}", cell) if name.strip()]


def with_lists(cells: pd.Series, lists: dict[str, list[str]]) -> pd.Series:
    """Cells that already have `|` or `;` between all their names stay as they are."""
    joined = {cell: "|".join(names) for cell, names in lists.items() if len(names) > len(re.split("[|;]", cell))}
    return cells.map(lambda cell: joined.get(cell, cell)) if joined else cells


def lists_among(names: Sequence[str], separator: str, known: Collection[str]) -> dict[str, list[str]]:
    """A name is a list if it is made of numbers, or of names that are known or that fill other cells alone."""
    lists, known = {}, set(known)
    for name in sorted(names, key=lambda name: name.count(separator)):
        words = words_of(name, separator)
        are_numbers = len(words) > 1 and all(map(str.isdecimal, words)) and separator in ("#", " ")
        lists[name] = words if are_numbers else names_in(name, separator, known) or [name]
        if len(lists[name]) == 1:
            known.add(folded(name))
    return lists


def words_of(name: str, separator: str) -> list[str]:
    return [word.strip() for word in name.split(separator) if word.strip()]


def names_in(name: str, separator: str, known: Collection[str]) -> list[str]:
    """The known names that it is made of, as few as can be. Empty if some of it would be left over."""
    words = words_of(name, separator)
    up_to: dict[int, list[str]] = {0: []}
    for end in range(1, len(words) + 1):
        for start in list(up_to):
            part = separator.join(words[start:end])
            is_two_numbers = end - start > 1 and folded(part).isdecimal()
            if folded(part) in known and not is_two_numbers:
                up_to.setdefault(end, [*up_to[start], part])
    return up_to.get(len(words), [])
