"""The few images that the report shows: examples, the most unusual ones, explained predictions and counterfactuals."""

from dataclasses import replace

import numpy as np
import torch

from orchestrator.records.predictions import Gallery
from trainables.data.batches import scaled
from trainables.data.dataset import ImageSet
from trainables.evaluation.gradcam import grad_cam
from trainables.evaluation.gradients import NoGradient
from trainables.evaluation.predictions import Predictions
from trainables.inference.model import Model
from trainables.networks import Predictor
from trainables.tasks import Task

SHOWN = 8  # images in a gallery
EXAMPLES = 16
CHANGED = 4  # images that get a counterfactual
SHOWN_FOR_A_FINDING = 2  # with it, and as many without


def examples(images: ImageSet, task: Task) -> Gallery:
    """The first few of each class or finding."""
    each = max(1, EXAMPLES // task.classes)
    places = np.concatenate([np.flatnonzero(has == 1)[:each] for has in task.truth(images.labels).T])
    return Gallery.of(images, np.array(list(dict.fromkeys(places)), dtype=int))


def most_unusual(images: ImageSet, scores: np.ndarray) -> Gallery:
    return Gallery.of(images, np.argsort(scores, kind="stable")[:SHOWN])


def explained(net: Predictor, images: ImageSet, predictions: Predictions) -> dict[str, Gallery]:
    """With Grad-CAM. A network that keeps no places apart gets none."""
    choose = _surest_of_each_finding if net.task.multilabel else _surest_right_and_wrong
    galleries = {}
    for name, (places, classes) in choose(predictions.probabilities, images.labels).items():
        if len(places):
            heat = grad_cam(net, scaled(images.take(places), net.device), torch.as_tensor(classes).to(net.device))
            if heat is not None:
                galleries[name] = Gallery.of(images, places, heat.cpu().numpy())
    return galleries


def changed(model: Model, images: ImageSet, predictions: Predictions) -> dict[str, Gallery]:
    """The commonest classes or findings take turns. Each is given to typical images that lack it."""
    truth, probabilities = model.task.truth(images.labels), predictions.probabilities
    commonest = np.argsort(-(truth == 1).sum(axis=0), kind="stable")[:CHANGED]
    chosen = []
    for label in commonest:
        lacking = np.flatnonzero(truth[:, label] == 0)
        from_the_middle = lacking[np.argsort(probabilities[lacking, label], kind="stable")][len(lacking) // 2 :]
        chosen += [(place, label) for place in from_the_middle[: CHANGED // len(commonest)]]
    places, labels = np.array(chosen, dtype=int).reshape(-1, 2).T
    gallery = Gallery.of(images, places)
    try:
        return {"changed": replace(gallery, counterfactuals=model.counterfactuals(gallery.pixels, labels))}
    except NoGradient:
        return {}


def _surest_right_and_wrong(probabilities: np.ndarray, labels: np.ndarray) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """The images' places, with the classes taking turns, and the class that each was given."""
    predicted, surest_first = probabilities.argmax(axis=1), np.argsort(-probabilities.max(axis=1), kind="stable")
    chosen = {}
    for name, right in (("right", True), ("wrong", False)):
        among = surest_first[(predicted == labels)[surest_first] == right]
        turn = np.zeros(len(among))
        for label in np.unique(predicted[among]):
            turn[predicted[among] == label] = np.arange((predicted[among] == label).sum())
        places = among[np.argsort(turn, kind="stable")[:SHOWN]]
        chosen[name] = places, predicted[places]
    return chosen


def _surest_of_each_finding(probabilities: np.ndarray, labels: np.ndarray) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """The images in which a finding seems likeliest: first some that have it, and then some that do not."""
    chosen = {}
    for finding in range(labels.shape[1]):
        order = np.argsort(-probabilities[:, finding], kind="stable")
        places = np.concatenate([order[labels[order, finding] == mark][:SHOWN_FOR_A_FINDING] for mark in (1, 0)])
        chosen[f"finding/{finding}"] = places, np.full(len(places), finding)
    return chosen
