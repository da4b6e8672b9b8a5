"""The settings of a data set, as a sweep or a model stored them."""

from typing import Any

RENAMED_RULES = {"positive": "ones", "negative": "zeros"}  # of `uncertain`, up to format 3


def migrate_source(source: dict[str, Any]) -> None:
    rule = source["uncertain"]
    if isinstance(rule, dict):
        source["uncertain"] = {finding: RENAMED_RULES.get(one, one) for finding, one in rule.items()}
    else:
        source["uncertain"] = RENAMED_RULES.get(rule, rule)
