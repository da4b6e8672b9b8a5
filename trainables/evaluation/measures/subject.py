"""What a measure is given, and what it gives back."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from trainables.data.dataset import ImageSet, TrainingData
from trainables.evaluation.bootstrap import Estimate
from trainables.evaluation.forward import predict
from trainables.evaluation.table import PredictionTable
from trainables.methods.base import State
from trainables.networks import Predictor
from trainables.settings import Training

Found = dict[str, Estimate]  # an undefined metric is absent


@dataclass(frozen=True)
class Subject:
    """A trained model, and the labelled images on which it is measured."""

    settings: Training
    net: Predictor
    images: ImageSet
    others: tuple[Predictor, ...] = ()  # the other members of an ensemble of folds or repeats
    data: TrainingData | None = None  # what it was trained on. Without that, its samples are not judged
    start: State = field(default_factory=dict)  # the tensors from which its sampler starts
    backbone: Path | None = None  # the weights that judge its samples. Without a file they are fetched by their name
    most: int | None = None  # images, in place of the larger numbers that its settings name

    def count(self, asked: int) -> int:
        return min(asked, self.most or asked)

    def some(self, asked: int) -> ImageSet:
        """The same images for every model."""
        return self.images.some(self.count(asked))

    def table(self, images: ImageSet) -> PredictionTable:
        """Its raw predictions, without the OOD scores that take time."""
        predictions = predict(replace(self.settings, scores=()), self.net, images, others=self.others)
        return PredictionTable.of(images, predictions)
