"""What a model is asked: to name the one class of an image, or to say which of several findings it shows.

A task is a set of questions, each a softmax over its answers. So the softmax is always over the last axis.

                  questions          logits                   labels
    SingleLabel   one, the class     (images, classes)        (images,): the class's number
    MultiLabel    one per finding    (images, findings, 2)    (images, findings): 1 present, 0 absent, -1 unknown

Methods and metrics ask the task, and never which task it is. Importing this module loads no torch.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple, TypeVar

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor

Array = TypeVar("Array", np.ndarray, "Tensor")

UNKNOWN = -1  # a label that is left out of the loss and of the metrics


class Question(NamedTuple):
    """One softmax, on the images whose answer to it is known."""

    known: np.ndarray  # (all images,): True for those that the other two hold
    log_probabilities: np.ndarray  # (images, answers)
    labels: np.ndarray  # (images,): the right answer's number


@dataclass(frozen=True)
class Task(ABC):
    """The shape of a model's head, its loss, and what its probabilities mean."""

    classes: int  # or findings

    multilabel: ClassVar[bool]

    @property
    @abstractmethod
    def logit_shape(self) -> tuple[int, ...]:
        """Of one image."""

    @property
    def label_shape(self) -> tuple[int, ...]:
        """Of one image."""
        return self.logit_shape[:-1]

    @property
    def question_count(self) -> int:
        return math.prod(self.label_shape)

    @property
    def outputs(self) -> int:
        """The width of the head."""
        return math.prod(self.logit_shape)

    @property
    def is_binary(self) -> bool:
        return self.logit_shape == (2,)

    def reported(self, positive: int | None) -> Sequence[int]:
        """The classes that get a threshold of their own. Of two classes, the positive one stands for both."""
        return (positive,) if self.is_binary and positive is not None else range(self.classes)

    @abstractmethod
    def of_classes(self, values: Array) -> Array:
        """From a value for each answer to one for each class, (images, classes). A finding's is that of `present`."""

    def probabilities(self, log_probabilities: np.ndarray) -> np.ndarray:
        """(images, classes): the chance of each class, or of each finding's presence."""
        return np.exp(self.of_classes(log_probabilities))

    @abstractmethod
    def truth(self, labels: np.ndarray) -> np.ndarray:
        """(images, classes): 1 where an image has the class, 0 where it has not, and -1 where that is unknown."""

    def questions(self, log_probabilities: np.ndarray, labels: np.ndarray) -> Iterator[Question]:
        count, answers = self.question_count, self.logit_shape[-1]
        log_probabilities = log_probabilities.reshape(len(labels), count, answers)
        for number, column in enumerate(labels.reshape(len(labels), count).T):
            known = column != UNKNOWN
            yield Question(known, log_probabilities[known, number], column[known].astype(np.int64))

    @abstractmethod
    def answer_weights(self, labels: np.ndarray) -> np.ndarray:
        """In the shape of the logits: the weights under which all answers to a question count alike."""

    @abstractmethod
    def image_weights(self, labels: np.ndarray) -> np.ndarray:
        """(images,): in proportion to these, drawing images evens out the answers."""

    @abstractmethod
    def cross_entropy(self, logits: Tensor, labels: Tensor, weights: Tensor | None = None) -> Tensor:
        """−log p(labels | image), as a mean over the images. `weights` are those of `answer_weights`."""

    @abstractmethod
    def squared_error(self, logits: Tensor, labels: Tensor, weights: Tensor | None = None) -> Tensor:
        """Of the probabilities against the right answers, as a mean over the images."""

    def log_likelihoods(self, logits: Tensor, labels: Tensor) -> Tensor:
        """(images,): log p(labels | image), over the labels that are known."""
        return (self.one_hot(labels) * logits.log_softmax(dim=-1)).flatten(1).sum(dim=1)

    def one_hot(self, labels: Tensor) -> Tensor:
        """Floats in the shape of the logits: 1 at each right answer. An unknown label has zeros alone."""
        answers = labels.new_ones(self.logit_shape[-1]).cumsum(dim=0) - 1
        return (labels[..., None] == answers).float()


class SingleLabel(Task):
    """Each image has exactly one of the classes."""

    multilabel = False

    @property
    def logit_shape(self) -> tuple[int, ...]:
        return (self.classes,)

    def of_classes(self, values: Array) -> Array:
        return values

    def truth(self, labels: np.ndarray) -> np.ndarray:
        return (labels[:, None] == np.arange(self.classes)).astype(np.int8)

    def answer_weights(self, labels: np.ndarray) -> np.ndarray:
        return 1 / np.bincount(labels, minlength=self.classes).clip(min=1)

    def image_weights(self, labels: np.ndarray) -> np.ndarray:
        return self.answer_weights(labels)[labels]

    def cross_entropy(self, logits: Tensor, labels: Tensor, weights: Tensor | None = None) -> Tensor:
        from torch.nn.functional import cross_entropy

        return cross_entropy(logits, labels, weights)

    def squared_error(self, logits: Tensor, labels: Tensor, weights: Tensor | None = None) -> Tensor:
        errors = (logits.softmax(dim=1) - self.one_hot(labels)).square().mean(dim=1)
        shares = errors.new_ones(len(errors)) if weights is None else weights[labels]
        return errors @ shares / shares.sum()


class MultiLabel(Task):
    """Each finding is present, absent or unknown, whatever the others are.

    A finding has two logits, not one. With one, a JEM's density would rise with the findings, and call a healthy chest
    foreign (Kelly, Zemel and Grathwohl 2021).
    """

    multilabel = True

    @property
    def logit_shape(self) -> tuple[int, ...]:
        return self.classes, 2

    def of_classes(self, values: Array) -> Array:
        return values[..., 1]

    def truth(self, labels: np.ndarray) -> np.ndarray:
        return labels

    def answer_weights(self, labels: np.ndarray) -> np.ndarray:
        counts = np.stack([(labels == 0).sum(axis=0), (labels == 1).sum(axis=0)], axis=1)
        # Their mean over the images is 1, so that each finding weighs as much as any other.
        return counts.sum(axis=1, keepdims=True) / 2 / counts.clip(min=1)

    def image_weights(self, labels: np.ndarray) -> np.ndarray:
        weights = self.answer_weights(labels)[np.arange(self.classes), labels]
        return np.where(labels == UNKNOWN, 1.0, weights).mean(axis=1)

    def cross_entropy(self, logits: Tensor, labels: Tensor, weights: Tensor | None = None) -> Tensor:
        return self._summed(-logits.log_softmax(dim=2), labels, weights)

    def squared_error(self, logits: Tensor, labels: Tensor, weights: Tensor | None = None) -> Tensor:
        return self._summed((1 - logits.softmax(dim=2)).square(), labels, weights)

    def _summed(self, losses: Tensor, labels: Tensor, weights: Tensor | None) -> Tensor:
        """The right answers' losses, summed over the known findings and averaged over the images."""
        counted = self.one_hot(labels) if weights is None else self.one_hot(labels) * weights
        return (losses * counted).sum() / len(labels)


def task_for(classes: int, multilabel: bool = False) -> Task:
    return MultiLabel(classes) if multilabel else SingleLabel(classes)


def task_of(log_probabilities: np.ndarray) -> Task:
    """The task that predictions of this shape answer."""
    return task_for(log_probabilities.shape[1], multilabel=log_probabilities.ndim == 3)
