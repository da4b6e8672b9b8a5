"""The headers that other tools give their columns. In each list the likelier comes first."""

import re
from collections.abc import Sequence
from itertools import product

from trainables.data.importers.columns import USUAL_HEADERS
from trainables.data.sheets.words import TRAIT_HEADERS, folded

UNNAMED = "(unnamed)"  # a first column with no header, as pandas and R write their index
IMAGE = (
    *USUAL_HEADERS["image"],
    *("img", "img path", "img name", "img id", "dicom id", "sop instance uid", "study instance uid", "study id"),
    *("study", "sample id", "case id", "case", "accession number", "uid", "id"),
)
PATIENT = (*USUAL_HEADERS["patient"], "pid", "pat id", "patient number", "participant id", "person id", "mrn")
SPLIT = USUAL_HEADERS["split"]
GROUPS = ("group", "subgroup", "site", "hospital", "institution", "centre", "center", "scanner", "race", "ethnicity")
PREDICTED = (
    "predicted",
    "prediction",
    "pred",
    "y pred",
    "predicted label",
    "predicted class",
    "pred label",
    "pred class",
)

# These words are a header alone, or stand before or after a class's name: `y_true`, `label_Edema`, `Edema (truth)`.
LABEL = (
    *("y true", "true label", "true labels", "true class", "ground truth", "gt", "truth", "label", "labels"),
    *("finding labels", "target", "targets", "actual", "observed", "reference", "outcome", "y test", "true", "y"),
    *("diagnosis", "findings", "finding", "class", "category"),
)
LOGIT = ("logit", "logits", "log odds")
LOG = ("log prob", "log probability", "log probs", "logp")
PROBABILITY = (
    *(
        "probability",
        "probabilities",
        "proba",
        "prob",
        "probs",
        "p",
        "y prob",
        "y proba",
        "y pred proba",
        "y pred prob",
    ),
    *("pred prob", "pred proba", "predicted probability", "predicted prob", "y score", "risk", "score", "scores"),
    *LOGIT,
    *LOG,
    *("output", "y pred", "y hat", "prediction", "predictions", "predicted", "pred", "preds", "confidence", "conf"),
)
NO_CLASS = ("max", "top", "top1", "true", "pred", "predicted", "mean", "std", "value")  # as in `max_prob`

PERCENT = re.compile(r"[\s_]*[(\[]?(?:%|\bpercent|(?<=_)percent|(?<=_)pct)[)\]]?$", re.IGNORECASE)
JOINT = r"(?:[\s_.:=(\[]|-(?!\d))"  # a minus before a digit may belong to the class
WORD_FIRST = rf"{{}}(?:{JOINT}+|-|(?=\d))(?:(?:y|class)\s*=\s*)?(.+)"  # p_Edema, prob1, P(y=1)
WORD_LAST = rf"(.+?){JOINT}+{{}}[)\]]?"  # Edema_pred, Edema (score)


def key(header: str) -> str:
    """For comparing headers and classes: `Pleural_Effusion`, `pleural effusion` and R's `Pleural.Effusion` are one."""
    return folded(re.sub(r"(?<=[^\W\d])[-./]|[-./](?=[^\W\d])", "", header.lstrip("#'")))


def class_key(name: str) -> str:
    """The class `class_1` is the label `1`, and so is `True`."""
    own = re.sub(r"^(?:class|label)(?=\d+$)", "", key(name))
    return {"true": "1", "false": "0"}.get(own, own)


def named_by(header: str, words: Sequence[str]) -> tuple[str, str] | None:
    """The word in a header, and the class that stands beside it, which is "" if the word is all.

    A word at the start counts before one at the end, so that `p_high_risk` is about `high_risk`.
    """
    header = PERCENT.sub("", header).lstrip(".# ")
    for word in words:
        if key(header) == key(word):
            return word, ""
    for pattern, word in product((WORD_FIRST, WORD_LAST), sorted(words, key=len, reverse=True)):
        found = re.fullmatch(pattern.format(word.replace(" ", f"{JOINT}?")), header, re.IGNORECASE)
        if found:
            name = found[1]
            return word, name if "(" in name or "[" in name else name.rstrip(")]")
    return None


def is_about_the_patient(header: str) -> bool:
    """Or about the image, or its split. Such a column may well hold 0 and 1, but is no label."""
    traits = [name for names in TRAIT_HEADERS.values() for name in names]
    return key(header) in map(key, (*IMAGE, *PATIENT, *SPLIT, *GROUPS, *traits))


def is_known(header: str) -> bool:
    """Whether a cell looks like one of a sheet's headers."""
    return is_about_the_patient(header) or bool(named_by(header, LABEL + PROBABILITY))
