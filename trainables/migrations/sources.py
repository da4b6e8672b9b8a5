"""The settings of a data set, as a sweep or a model stored them."""

from typing import Any

RENAMED_RULES = {"positive": "ones", "negative": "zeros"}  # of `uncertain`, up to format 3
OLD_DEFAULTS = {"range_per_file": True}  # what formats up to 3 did without a key
OLD_DATA_DEFAULTS = {"multilabel": False}


def migrate_source(source: dict[str, Any]) -> None:
    is_data = "fraction" in source  # which no OOD set or external set has
    for key, value in (OLD_DEFAULTS | (OLD_DATA_DEFAULTS if is_data else {})).items():
        source.setdefault(key, value)
    rule = source["uncertain"]
    if isinstance(rule, dict):
        source["uncertain"] = {finding: RENAMED_RULES.get(one, one) for finding, one in rule.items()}
    else:
        source["uncertain"] = RENAMED_RULES.get(rule, rule)
