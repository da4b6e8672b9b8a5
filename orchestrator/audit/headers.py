"""The headers that other tools give their columns. In each list the likelier comes first."""

import re
from collections.abc import Sequence
from itertools import chain, product

from trainables.data.sheets.columns import LIST_HEADERS, USUAL_HEADERS
from trainables.data.sheets.words import TRAIT_HEADERS, folded, header_key

UNNAMED = "(unnamed)"  # a first column with no header, as pandas and R write their index
IMAGE = (
    *USUAL_HEADERS["image"],
    *("img", "img path", "img name", "img id", "dicom id", "sop instance uid", "study instance uid", "study id"),
    *("study", "sample id", "case id", "case", "accession number", "uid", "id", UNNAMED),
)
PATIENT = (*USUAL_HEADERS["patient"], "pid", "pat id", "patient number", "participant id", "person id", "mrn")
GROUPS = ("group", "subgroup", "site", "hospital", "institution", "centre", "center", "scanner", "race", "ethnicity")
# Such a column may well hold 0 and 1, but is no label.
FACTS = (*IMAGE, *PATIENT, *USUAL_HEADERS["split"], *GROUPS, *chain(*TRAIT_HEADERS.values()))
PREDICTED = ("y pred", "y hat", "prediction", "predictions", "predicted", "pred", "preds")  # a class or a probability
PREDICTED_CLASS = (*PREDICTED, "predicted label", "predicted class", "pred label", "pred class")

# These words are a header alone, or stand before or after a class's name: `y_true`, `label_Edema`, `Edema (truth)`.
LABEL = (
    *("y true", "true label", "true labels", "true class", "ground truth", "gt", "truth", "label", "labels"),
    *("finding labels", "target", "targets", "actual", "observed", "reference", "outcome", "y test", "true", "y"),
    *("diagnosis", "findings", "finding", "class", "category"),
)
LABEL_COLUMN = (*LABEL, *LIST_HEADERS)
LOGIT = ("logit", "logits", "log odds")
LOG = ("log prob", "log probability", "log probs", "logp")
PROBABILITY = (
    *("probability", "probabilities", "proba", "prob", "probs", "p", "y prob", "y proba", "y pred proba"),
    *("y pred prob", "pred prob", "pred proba", "predicted probability", "predicted prob", "y score", "risk"),
    *("score", "scores", *LOGIT, *LOG, "output", *PREDICTED, "confidence", "conf"),
)
NO_CLASS = ("max", "top", "top1", "true", "pred", "predicted", "mean", "std", "value")  # as in `max_prob`

PERCENT = re.compile(r"[\s_]*[(\[]?(?:%|\bpercent|(?<=_)percent|(?<=_)pct)[)\]]?$", re.IGNORECASE)
JOINT = r"(?:[\s_.:=(\[]|-(?!\d))"  # a minus before a digit may belong to the class
WORD_FIRST = rf"{{}}(?:{JOINT}+|-|(?=\d))(?:(?:y|class)\s*=\s*)?(.+)"  # p_Edema, prob1, P(y=1)
WORD_LAST = rf"(.+?){JOINT}+{{}}[)\]]?"  # Edema_pred, Edema (score)


def class_key(name: str) -> str:
    """For comparing classes. `Pleural_Effusion` is R's `Pleural.Effusion`, and both `class_1` and `True` are `1`."""
    own = folded(re.sub(r"(?<=[^\W\d])[-./]|[-./](?=[^\W\d])", "", name.lstrip("#'")))
    own = re.sub(r"^(?:class|label)(?=\d+$)", "", own)
    return {"true": "1", "false": "0"}.get(own, own)


def named_by(header: str, words: Sequence[str]) -> tuple[str, str] | None:
    """The word in a header, and the class that stands beside it, which is "" if the word is all.

    A word at the start counts before one at the end, so that `p_high_risk` is about `high_risk`.
    """
    header = PERCENT.sub("", header).lstrip(".# ")
    for word in words:
        if header_key(header) == header_key(word):
            return word, ""
    for pattern, word in product((WORD_FIRST, WORD_LAST), sorted(words, key=len, reverse=True)):
        found = re.fullmatch(pattern.format(word.replace(" ", f"{JOINT}?")), header, re.IGNORECASE)
        if found:
            name = found[1]
            return word, name if "(" in name or "[" in name else name.rstrip(")]")
    return None


def is_among(header: str, names: Sequence[str]) -> bool:
    return header_key(header) in map(header_key, names)
