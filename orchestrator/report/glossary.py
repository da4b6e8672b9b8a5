"""The field's words, each explained on the page where it first stands."""

import re

TERMS = {  # by the pattern that finds one
    "[Bb]aselines?": "A baseline is a simple method on the bare pixels, which a network should beat.",
    "accuracy": "Accuracy is the share of the images whose likeliest class is the true one.",
    "[Aa]verage precision": "Average precision is the share of its calls that are right, averaged over all thresholds.",
    "ECE": "ECE, the calibration error, is how far the probabilities are from what happens: lower is better.",
    "OOD": "OOD (out of distribution) images are foreign ones, unlike those that it was trained on.",
    "JEM": "A JEM (joint energy-based model) is a classifier that also learns how likely each image is, its density.",
    "`combined`|by combined": "`combined` joins several scores of how familiar an image is, and `predict` flags by it.",
    "the control": "The control is a classifier that is trained against made-up outliers, with no sampler.",
    "logpx": "`logpx` scores an image by that density, as log p(x).",
    "msp": "`msp` scores an image by the probability of its likeliest class.",
    "knn|mahalanobis|residual": "`knn`, `mahalanobis` and `residual` score how near it is to the training images.",
    "steer(ed)?": "A set steers the search if its validation part helped to choose the winner.",
    "temperature": "A temperature is one number, fitted on validation images, that softens or sharpens probabilities.",
    "observed over expected": "Observed over expected is the cases that there are, divided by those that it predicts.",
    "PPV|NPV": "PPV is the share of the images that it calls that have it, and NPV the share of the rest that do not.",
    "MCE": "MCE is the largest calibration error at any level of confidence.",
    "Brier": "The Brier score is the probabilities’ mean squared error, from 0, the best, to 1.",
    "SGLD": "SGLD is the sampler with which a JEM makes up images.",
}


class Glossary:
    """For one page, from its top down."""

    def __init__(self) -> None:
        self._unexplained = dict(TERMS)

    def new_in(self, *texts: str) -> str:
        """What the terms mean that stand in these texts and have not been explained yet."""
        text = " ".join(texts)
        new = [term for term in self._unexplained if re.search(rf"(?<!\w)({term})(?!\w)", text)]
        return " ".join(map(self._unexplained.pop, new))
