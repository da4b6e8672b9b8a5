"""The headers that other tools give their columns. In each list the likelier comes first."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain, product

from trainables.data.sheets.columns import LIST_HEADERS, USUAL_HEADERS
from trainables.data.sheets.words import TRAIT_HEADERS, header_key

UNNAMED = "(unnamed)"  # a first column with no header, as pandas and R write their index
IMAGE = (
    *USUAL_HEADERS["image"],
    *("img", "img path", "img name", "img id", "dicom id", "sop instance uid", "study instance uid", "study id"),
    *("study", "sample id", "case id", "case", "accession number", "uid", "id", UNNAMED),
)
PATIENT = (*USUAL_HEADERS["patient"], "pid", "pat id", "patient number", "participant id", "person id", "mrn")
GROUPS = ("group", "subgroup", "site", "hospital", "institution", "centre", "center", "scanner", "race", "ethnicity")
ABOUT_PEOPLE = (*PATIENT, *USUAL_HEADERS["split"], *GROUPS, *chain(*TRAIT_HEADERS.values()))
FACTS = (*IMAGE, *ABOUT_PEOPLE)  # such a column may well hold 0 and 1, but is no label
PREDICTED = ("y pred", "y hat", "prediction", "predictions", "predicted", "pred", "preds")  # a class or a probability
PREDICTED_CLASS = (*PREDICTED, "predicted label", "predicted class", "pred label", "pred class")

# These words are a header alone, or stand before or after a class's name: `y_true`, `label_Edema`, `Edema (truth)`.
LABEL = (
    *("y true", "true label", "true labels", "true class", "ground truth", "gt", "truth", "label", "labels"),
    *("finding labels", "target", "targets", "actual", "observed", "reference", "outcome", "y test", "true", "y"),
    *("diagnosis", "findings", "finding", "class", "category"),
)
LABEL_COLUMN = (*LABEL, *LIST_HEADERS, "finding label", "class name", "label name", "category name")
LOGIT = ("logit", "logits", "log odds")
LOG = ("log prob", "log probability", "log probs", "logp")
PROBABILITY = (
    *("probability", "probabilities", "proba", "prob", "probs", "p", "y prob", "y proba", "y pred proba"),
    *("y pred prob", "pred prob", "pred proba", "predicted probability", "predicted prob", "y score", "risk"),
    *("score", "scores", *LOGIT, *LOG, "output", *PREDICTED, "confidence", "conf"),
)
# Beside one of those words, as in `max_prob`, these name no class.
NO_CLASS = ("max", "top", "top1", "true", "pred", "predicted", "mean", "std", "value", "label", "class")
RUNNER_UP = re.compile(r"(?i)top[\s_-]?[2-9]")  # the probability of the second likeliest class, whichever that is

PERCENT = re.compile(r"[\s_]*[(\[]?(?:(?<!\d)%|\bpercent|(?<=_)percent|(?<=_)pct)[)\]]?$", re.IGNORECASE)
JOINT = r"(?:[\s_.:=(\[]|-(?!\d))"  # a minus before a digit may belong to the class
WORD_FIRST = (
    r"{}_([^\w\s].*)",  # p_-ve, whose class begins with a sign
    r"{}\s*[(\[](?:(?:y|class)\s*=\s*)?(.+)[)\]]",  # P(Edema), P(y=1)
    rf"{{}}(?:{JOINT}+|-|(?=\d))(?:(?:y|class)\s*=\s*)?(.+)",  # p_Edema, prob1
)
WORD_LAST = rf"(.+?){JOINT}+{{}}[)\]]?"  # Edema_pred, Edema (score)


def named_by(header: str, words: tuple[str, ...]) -> tuple[str, str] | None:
    """The word in a header, and the class that stands beside it, which is "" if the word is all.

    A word at the start counts before one at the end, so that `p_high_risk` is about `high_risk`.
    """
    header = PERCENT.sub("", header).lstrip(".# ")
    if header_key(header) in _keys(words) and not re.search(r"_[-./]+$", header):
        return _keys(words)[header_key(header)], ""
    return next(((word, found[1]) for word, pattern in _patterns(words) if (found := pattern.fullmatch(header))), None)


def word_and_class(header: str, words: tuple[str, ...] = PROBABILITY) -> tuple[str, str]:
    """As `named_by`, but a header without one of the words is itself the class."""
    return named_by(header, words) or ("", header)


def is_among(header: str, names: Sequence[str]) -> bool:
    return header_key(header) in _keys(tuple(names))


@lru_cache
def _keys(words: tuple[str, ...]) -> dict[str, str]:
    return {header_key(word): word for word in reversed(words)}


@lru_cache
def _patterns(words: tuple[str, ...]) -> list[tuple[str, re.Pattern[str]]]:
    longest_first = sorted(words, key=len, reverse=True)
    pairs = chain(product(longest_first, WORD_FIRST), product(longest_first, [WORD_LAST]))
    return [(word, re.compile(form.format(word.replace(" ", f"{JOINT}?")), re.IGNORECASE)) for word, form in pairs]
