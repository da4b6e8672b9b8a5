"""A description in MLflow, of which jemsweep writes the beginning and a user may write anywhere."""

import re

NOTE = "mlflow.note.content"  # which MLflow shows as the description
OUR_PART = "jemsweep.note"


def users_part(tags: dict[str, str]) -> str:
    """The description without jemsweep's sentences. One that a user has reworded is theirs."""
    note, ours = tags.get(NOTE, ""), tags.get(OUR_PART, "")
    if ours in note:
        return note.replace(ours, "", 1).strip()
    for sentence in re.split(r"(?<=[.:])\s+|\n\s*", ours):
        note = re.sub(f"{re.escape(sentence)} *", "", note, count=1)
    return re.sub(r"\n\s*\n", "\n\n", note).strip()


def rewritten(tags: dict[str, str], ours: str, added: str = "") -> dict[str, str]:
    """The tags that change jemsweep's part and keep the user's. `added` is what a user has written elsewhere."""
    theirs = users_part(tags)
    return {NOTE: "\n\n".join(filter(None, (ours, theirs, "" if added in theirs else added))), OUR_PART: ours}
