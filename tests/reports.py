"""Made-up predictions of a known quality, and ways to read the report on them."""

import csv
from html.parser import HTMLParser

import numpy as np
from scipy.special import log_softmax

from orchestrator.records.predictions import StoredPredictions
from trainables.evaluation.model_results import ModelResults
from trainables.evaluation.predictions import Predictions, SplitPredictions
from trainables.evaluation.table import GroundTruth


def truth(images=400, findings=0, seed=0, **fields):
    """Of two classes, or of this many findings, each rarer than the last."""
    chances = np.random.default_rng(seed).random((images, findings or 1))
    labels = (chances < np.geomspace(0.43, 0.08, findings or 1)).astype(np.int8 if findings else int)
    return GroundTruth(
        labels if findings else labels[:, 0], np.arange(images), positive=None if findings else 1, **fields
    )


def said(labels, skill, seed=0, sharpness=1.0, calibrated=False, **scores):
    """Calibrated where `sharpness` equals `skill` and the classes are equally common."""
    skill = np.asarray(skill, dtype=float)[..., None]
    logits = np.random.default_rng(seed).normal(size=(*labels.shape, 2)) + skill * np.eye(2)[labels.clip(min=0)]
    mended = log_softmax(skill * logits, axis=-1) if calibrated else None
    return Predictions(log_softmax(sharpness * logits, axis=-1), scores, mended)


def stored(ground_truth, predictions, foreign=None, own="msp", **fields):
    """Its validation part is its test part."""
    results = ModelResults(own, ground_truth.labels, predictions, SplitPredictions(predictions, foreign or {}))
    return StoredPredictions(ground_truth, results, **fields)


def first_screen(document):
    return {paragraph.lead: paragraph.text for paragraph in document.answer}


def sheet(document, name):
    return list(csv.DictReader(document.sheets()[f"{name}.csv"].decode().splitlines()))


class Page(HTMLParser):
    """The tags, ids, addresses and text of a page."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.ids, self.addresses, self.text = set(), [], [], ""
        self.feed(html if isinstance(html, str) else html.decode())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.ids += [value for name, value in attributes if name == "id"]
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data

    def count(self, kind):
        return sum(address.startswith(f"data:{kind}") for address in self.addresses)
