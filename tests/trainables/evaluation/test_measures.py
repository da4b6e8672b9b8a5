from dataclasses import replace
from itertools import permutations, product

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score
from torch import nn

from tests.backbones import tiny_backbone
from tests.samples import CLASSIFIER, EVERY_METHOD, JEM, digits
from trainables.data.batches import scaled
from trainables.data.dataset import ImageSet, Split
from trainables.errors import InputError
from trainables.evaluation.evaluate import evaluate
from trainables.evaluation.forward import log_probabilities
from trainables.evaluation.measures import Subject, measured, values_of
from trainables.evaluation.measures.samples import Bag, are_copies, kid
from trainables.methods.building import new_network
from trainables.methods.jem.method import JemMethod
from trainables.methods.randomness import seeded
from trainables.networks import Output, Predictor
from trainables.networks.backbones.fetch import pretrained_weights
from trainables.settings.scoring import Robustness, Samples
from trainables.tasks import MultiLabel, SingleLabel
from trainables.training.trainer import Trainer

CPU = torch.device("cpu")
RANDOM = np.random.default_rng(0)
GREYS = RANDOM.integers(96, 160, (60, 1, 8, 8), dtype=np.uint8)  # which no attack takes out of range
WEIGHTS = torch.tensor(RANDOM.standard_normal((2, 64)), dtype=torch.float32)
DISTANCES = (scaled(GREYS, CPU).flatten(1) @ WEIGHTS.T / WEIGHTS.norm(dim=1)).numpy()  # from each finding's boundary
RADIUS = 0.1


class Linear(Predictor):
    """Its true accuracy under attack follows from the images' distances to its boundary."""

    def __init__(self, before=lambda images: images, scale=1.0, multilabel=False):
        super().__init__(MultiLabel(2) if multilabel else SingleLabel(2))
        self.before, self.weights = before, nn.Parameter(scale * WEIGHTS)

    def forward(self, images):
        leads = self.before(images).flatten(1) @ self.weights.T
        logits = torch.stack([-leads, leads], dim=-1)
        return Output.of(logits if self.task.multilabel else logits[:, 0])


def attacked(net, labels=DISTANCES[:, 0] > 0, pixels=GREYS, steps=20):
    settings = replace(CLASSIFIER, robustness=Robustness(radius=RADIUS, steps=steps))
    found = measured(Subject(settings, net, ImageSet.of(pixels, labels.astype(int))), ["adversarial"])
    return {name.rpartition("/")[2]: one.value for name, one in found.items()}


@pytest.mark.parametrize("scale", [1e-4, 1.0, 1e6])
def test_the_attack_finds_the_true_accuracy_however_saturated_the_softmax_is(scale):
    truth = (np.abs(DISTANCES[:, 0]) > RADIUS).mean()
    assert 0.2 < truth < 0.8
    assert attacked(Linear(scale=scale)) == {"accuracy": truth, "clean_accuracy": 1, "masked": 0, "radius": RADIUS}


@pytest.mark.parametrize(
    "masking", [torch.detach, lambda x: (x * 1000).round() / 1000, lambda x: 2 * x.detach() - x], ids=range(3)
)
def test_masked_gradients_fake_no_robustness(masking):
    found = attacked(Linear(masking))
    assert found["accuracy"] <= (np.abs(DISTANCES[:, 0]) > RADIUS).mean()
    assert found["masked"] > 0.3


def test_a_search_without_gradients_finds_what_is_masked_only_near_the_images():
    def flat_nearby(images):
        is_near = torch.cdist(images.flatten(1), scaled(GREYS, CPU).flatten(1)).amin(dim=1) < 2 * RADIUS
        return torch.where(
            is_near.view(-1, 1, 1, 1), images.detach() + 1e-3 * (images - images.detach()).flip(3), images
        )

    assert attacked(Linear(flat_nearby))["masked"] > 0.1


def test_black_pixels_that_can_be_no_blacker_do_not_weaken_the_attack():
    pixels = GREYS.copy()
    pixels[:, :, 1:] = 0
    weights = torch.cat([WEIGHTS[0, :8], torch.full((56,), 9.0)])
    net = Linear(lambda images: torch.cat([images[:, :, :1], images[:, :, 1:] + 1], dim=2))
    net.weights.data[0] = weights
    distances = (scaled(pixels, CPU).flatten(1)[:, :8] @ weights[:8] / weights[:8].norm()).numpy()
    found = attacked(net, np.ones(60), pixels, steps=2)
    assert found["clean_accuracy"] > found["accuracy"] == (distances > RADIUS).mean()
    assert found["masked"] == 0


def test_a_model_with_one_answer_is_as_right_under_attack_as_without():
    found = attacked(Linear(lambda images: images * 0 + 1))
    assert (found["accuracy"], found["masked"]) == (found["clean_accuracy"], 0)


def test_a_finding_is_attacked_only_where_its_label_is_known():
    labels = np.stack([np.full(60, -1), DISTANCES[:, 1] > 0], axis=1)
    labels[:10] = -1
    assert attacked(Linear(multilabel=True), labels)["accuracy"] == (np.abs(DISTANCES[10:, 1]) > RADIUS).mean()


@pytest.mark.parametrize("method", [*EVERY_METHOD, "frozen"])
def test_the_attack_has_the_gradient_of_every_methods_own_prediction(method):
    data, settings = digits(), EVERY_METHOD.get(method)
    if settings:
        with seeded(CPU, 0):
            net = new_network(settings, data.train.shape, data.task)
    else:
        frozen = replace(EVERY_METHOD["heteroscedastic"], network=tiny_backbone(frozen=True))
        trainer = Trainer(frozen, data, device=CPU, first_weights=pretrained_weights(frozen.network))
        settings, net = trainer.proposed, trainer.method.model
    images = data.val.images.some(4)
    pixels = scaled(images.take(slice(None)), CPU).requires_grad_()
    log_p = log_probabilities(settings, net, pixels)
    predicted = Subject(settings, net, images).table(images).predictions.log_probabilities
    np.testing.assert_allclose(log_p.detach(), predicted, atol=1e-4)
    assert torch.autograd.grad(log_p[:, 0].sum(), pixels)[0].flatten(1).any(dim=1).all()


@pytest.mark.parametrize(("size", "radius"), [(14, 0.5), (28, 1), (32, 1), (224, 7)])
def test_the_default_radius_follows_the_size(size, radius):
    assert Robustness().radius_at(size) == radius


def test_shifts_rise_in_strength_and_leave_the_images_alone():
    images = ImageSet.of(GREYS.copy(), (DISTANCES[:, 0] > 0).astype(int))
    found = values_of(measured(Subject(replace(CLASSIFIER, robustness=True), Linear(), images), ["shifted"]), "test")
    assert (
        1 == found["test/shifted/0/auroc"] > found["test/shifted/noisy/1/auroc"] > found["test/shifted/noisy/3/auroc"]
    )
    each = [found[f"test/shifted/{kind}/2/ece"] for kind in ("darker", "blurred", "noisy", "zoomed")]
    assert found["test/shifted/2/ece"] == pytest.approx(np.mean(each))
    assert (images.pixels == GREYS).all()


def test_kid_is_the_plain_formula_without_the_pairs_of_one_patient():
    x, y, patients = RANDOM.standard_normal((7, 5)), RANDOM.standard_normal((6, 5)) + 1, np.array([0, 0, 1, 2, 3, 3])

    def mean_kernel(pairs):
        return np.mean([(a @ b / 5 + 1) ** 3 for a, b in pairs])

    of_two_patients = [(y[i], y[j]) for i, j in permutations(range(6), 2) if patients[i] != patients[j]]
    plain = mean_kernel(permutations(x, 2)) + mean_kernel(of_two_patients) - 2 * mean_kernel(product(x, y))
    assert kid(Bag.of(x, np.arange(7), "x"), Bag.of(y, patients, "y"))[0] == pytest.approx(plain)


def test_noisy_and_mirrored_copies_are_copies_and_new_or_average_images_are_not():
    data = digits()
    train, new = (scaled(images.sample(40), CPU) for images in (data.train, data.val.images))
    noise = 0.03 * torch.randn(train.shape, generator=torch.Generator().manual_seed(0))
    assert are_copies(torch.cat([train + noise, train.flip(3)]), [data.train]).all()
    assert are_copies(torch.cat([new, train.mean(dim=0, keepdim=True)]), [data.train]).mean() < 0.05


def test_a_model_that_hands_back_its_training_images_has_a_good_kid_and_is_found_out(monkeypatch):
    data, backbone = digits(), tiny_backbone()
    settings = replace(JEM, samples=Samples(backbone=backbone.name, path=backbone.path, count=40))
    subject = Subject(settings, new_network(settings, data.train.shape, data.task), data.val.images, data=data)

    def judged(spoil):
        def generate(cls, settings, net, start, shape, label, count, steps):
            return spoil(scaled(data.train.subset(data.train.labels == label).sample(count), CPU))

        monkeypatch.setattr(JemMethod, "generate", classmethod(generate))
        return measured(subject)

    copying, noise = judged(lambda images: images), judged(lambda images: 2 * torch.rand_like(images) - 1)
    assert (copying["samples/copies"].value, noise["samples/copies"].value) == (1, 0)
    assert copying["samples/kid"].interval()[0] < 0 < copying["samples/kid"].interval()[1]
    assert noise["samples/kid"].value > copying["samples/kid"].interval()[1]


def area(labels, probabilities):
    positive, negative = probabilities[labels == 1, 1], probabilities[labels == 0, 1]
    probabilities[:] = 0
    return (positive[:, None] > negative).mean()


def test_an_own_metric_is_resampled_as_the_built_in_ones_are():
    images = replace(ImageSet.of(GREYS, (DISTANCES.sum(axis=1) > 0).astype(int)), patients=np.arange(60) // 3)
    subject = Subject(replace(CLASSIFIER, metrics=(f"{__name__}:area",), robustness=True), Linear(scale=0.1), images)
    found = measured(subject, ["own", "shifted"])
    assert found["area"].value == pytest.approx(roc_auc_score(images.labels, DISTANCES[:, 0]))
    np.testing.assert_allclose(found["area"].errors, found["shifted/0/auroc"].errors, atol=1e-9)


def failing(labels, probabilities):
    raise ValueError("only one class")


def test_a_failing_metric_ends_a_trial_but_costs_a_test_nothing_else(caplog):
    settings, split = (
        replace(CLASSIFIER, metrics=(f"{__name__}:failing",)),
        Split(ImageSet.of(GREYS, np.zeros(60, int))),
    )
    assert "external/a/accuracy" in evaluate(settings, Linear(), "ab", split, "external/a").metrics
    assert "only one class" in caplog.text
    with pytest.raises(InputError, match="only one class"):
        evaluate(settings, Linear(), "ab", split, "val")
