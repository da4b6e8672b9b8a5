import numpy as np
import pytest
import safetensors.numpy
from PIL import Image
from sklearn.covariance import LedoitWolf
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from trainables.data.dataset import ImageSet
from trainables.errors import InputError
from trainables.evaluation.calibration import Calibrator
from trainables.evaluation.fitted import Fitted
from trainables.evaluation.metrics import ood_detection
from trainables.evaluation.ood_scores.base import OodScore, Representations
from trainables.evaluation.ood_scores.combined import Combined, PValues
from trainables.evaluation.ood_scores.detectors import Detectors, kinds_for
from trainables.evaluation.ood_scores.knn import Knn
from trainables.evaluation.ood_scores.mahalanobis import Mahalanobis
from trainables.evaluation.ood_scores.pca import Pca
from trainables.evaluation.ood_scores.pixels import blank, flat
from trainables.evaluation.ood_scores.residual import Residual
from trainables.settings import Classifier


def drawn(count, seed, width=24):
    """Three classes in correlated features."""
    shared, random = np.random.default_rng(99), np.random.default_rng(seed)
    mixing, means = (
        shared.normal(size=(width, width)) * 0.9 ** np.arange(width)[:, None],
        shared.normal(size=(3, width)),
    )
    labels = np.arange(count) % 3
    last = random.normal(size=(count, width)) @ mixing + 3 * means[labels]
    return Representations({"last": last}, random.random((count, 16)) * np.linspace(0.1, 1, 16), labels)


TRAIN, NEW = drawn(1200, 0), drawn(60, 1)


def fitted(kind, train=TRAIN):
    score = kind()
    score.fit(train)
    return score


def scores_of(detectors, images):
    return detectors.added_to({}, images, np.zeros(len(images.pixels), bool))


def stored(detectors):
    prior = np.array([0.5, 0.5])
    return Fitted(detectors, Calibrator.none(prior), prior, np.log([prior]), np.zeros(1, int)).to_bytes()


def test_knn_is_scikit_learns_distance_to_the_fiftieth_neighbour():
    distances, _ = NearestNeighbors(n_neighbors=50).fit(normalize(TRAIN.features)).kneighbors(normalize(NEW.features))
    assert -fitted(Knn).score(NEW) == pytest.approx(distances[:, -1])


def test_mahalanobis_is_scikit_learns_distance_to_the_nearest_class_standardised():
    train = normalize(TRAIN.features)
    means = np.stack([train[TRAIN.labels == label].mean(axis=0) for label in range(3)])
    covariance = LedoitWolf(assume_centered=True).fit(train - means[TRAIN.labels])

    def distances(rows):
        return np.sqrt(np.min([covariance.mahalanobis(rows - mean) for mean in means], axis=0))

    expected = (distances(normalize(NEW.features)) - distances(train).mean()) / distances(train).std()
    assert -fitted(Mahalanobis).score(NEW) == pytest.approx(expected)


def test_with_fewer_images_than_pixels_pca_is_still_scikit_learns():
    few = Representations({}, TRAIN.pixels[:10])
    pca = PCA(5, svd_solver="full").fit(few.pixels)
    errors = NEW.pixels - pca.inverse_transform(pca.transform(NEW.pixels))
    assert -fitted(Pca, few).score(NEW) == pytest.approx(np.square(errors).mean(axis=1))


def test_residual_and_pca_are_scikit_learns_reconstruction_errors():
    def errors(train, new, components):
        pca = PCA(components, svd_solver="full").fit(train)
        return new - pca.inverse_transform(pca.transform(new))

    assert -fitted(Residual).score(NEW) == pytest.approx(
        np.linalg.norm(errors(TRAIN.features, NEW.features, 12), axis=1)
    )
    assert -fitted(Pca).score(NEW) == pytest.approx(np.square(errors(TRAIN.pixels[:1000], NEW.pixels, 5)).mean(axis=1))


@pytest.mark.parametrize("kind", [Knn, Mahalanobis])
def test_what_lies_outside_the_axes_that_are_kept_still_counts(kind, monkeypatch):
    monkeypatch.setattr(f"{kind.__module__}.AXES", 12)
    score = fitted(kind)
    axes = score.axes if kind is Knn else score.layers["last"]["axes"]
    outside = np.linalg.svd(axes)[0][:, -1]
    moved = Representations({"last": NEW.features + 15 * outside}, NEW.pixels)
    assert ood_detection(score.score(NEW), score.score(moved)).auroc > 0.95


@pytest.mark.parametrize("kind", [Knn, Mahalanobis, Residual])
@pytest.mark.parametrize("seed", range(3))
def test_far_fewer_images_than_features(kind, seed):
    """Most eigenvalues of the covariance are then equal."""
    random = np.random.default_rng(seed)
    firing = random.random(300) < 0.6
    own, foreign = (
        Representations({"last": random.normal(size=(48, 300)).clip(min=0) * units}, TRAIN.pixels[:48], np.zeros(48))
        for units in (firing, ~firing)
    )
    score = fitted(kind, own)
    assert ood_detection(score.score(own), score.score(foreign)).auroc > 0.95


def test_an_image_with_no_finding_is_as_familiar_as_any():
    labels = np.array([[0, 0], [1, 0], [1, 1]], dtype=np.int8)[TRAIN.labels]
    score = fitted(Mahalanobis, Representations(TRAIN.layers, TRAIN.pixels, labels))
    assert score.score(NEW) == pytest.approx(fitted(Mahalanobis).score(NEW))


def test_p_values_are_ranks_among_validation_images_and_keep_their_order_beyond_them():
    p_values = PValues(np.array([3.0, 1.0, 2.0, 2.0]))
    assert np.exp(p_values.log(np.array([1, 2, 3, 99]))) == pytest.approx([2 / 5, 4 / 5, 1, 1])
    assert (np.diff(p_values.log(np.array([-50, -5, 0, 1]))) > 0).all()
    assert np.isnan(p_values.log(np.array([np.nan]))).all()


def test_combined_is_uniform_on_familiar_images_and_follows_the_one_score_that_sees_a_shift():
    weights = {"msp": 1} | {name: kind.weight_in_combined for name, kind in kinds_for(Classifier()).items()}
    assert weights == {"msp": 1, "knn": 1, "mahalanobis": 4, "residual": 1, "pca": 2}

    def scores(count, seed):
        random = np.random.default_rng(seed)
        shared = random.normal(size=count)
        return {name: shared + random.normal(size=count) for name in weights}

    combined, familiar = Combined(scores(4000, 0), weights), scores(4000, 1)
    p_values = combined.p_values(familiar)
    assert [(p_values < share).mean() for share in (0.05, 0.2, 0.5)] == pytest.approx([0.05, 0.2, 0.5], rel=0.15)
    for name in familiar:
        shifted = scores(500, 2)
        shifted[name] -= 8
        assert (combined.p_values(shifted) < 0.05).mean() > 0.98


def test_scores_are_the_same_once_stored_and_features_can_be_left_out():
    detectors = Detectors.fit(Classifier(), "msp", TRAIN)
    detectors = detectors.with_reference(scores_of(detectors, drawn(100, 2)), "msp")
    loaded = Fitted.from_bytes(stored(detectors), Classifier()).detectors
    np.testing.assert_equal(scores_of(loaded, NEW), scores_of(detectors, NEW))

    private = Detectors.fit(Classifier(), "msp", TRAIN, keep_features=False)
    assert list(private.scores) == ["mahalanobis", "residual", "pca"]
    assert not any(len(TRAIN.labels) in array.shape for array in safetensors.numpy.load(stored(private)).values())


@pytest.mark.parametrize("value", [0.0, np.nan, 1e30])
def test_a_dead_or_diverged_network_leaves_the_pixels_to_judge(value):
    broken = Representations({"last": np.full((1200, 8), value, np.float32)}, TRAIN.pixels, TRAIN.labels)
    detectors = Detectors.fit(Classifier(), "msp", broken)
    p_values = scores_of(detectors.with_reference(scores_of(detectors, broken), "msp"), broken)["combined"]
    assert (p_values < 0.1).mean() == pytest.approx(0.1, abs=0.01)


class Listing(OodScore):
    def fit(self, train):
        self.names = ["a", "b"]

    def score(self, images):
        return images.pixels


def test_a_faulty_score_of_the_users_is_named():
    detectors = Detectors({"Listing": fitted(Listing)}, "msp")
    with pytest.raises(InputError, match="Listing must give one number for each image"):
        scores_of(detectors, NEW)
    with pytest.raises(InputError, match="its attribute Listing/names"):
        stored(detectors)
    with pytest.raises(InputError, match=r"subclass of jemsweep\.OodScore"):
        Detectors.fit(Classifier(scores=("pathlib:Path",)), "msp", TRAIN)


def test_large_images_are_shrunk_as_pillow_shrinks_them():
    images = np.random.default_rng(0).integers(0, 256, (2, 1, 75, 75), dtype=np.uint8)
    expected = [np.ravel(Image.fromarray(image[0]).resize((32, 32), Image.Resampling.BILINEAR)) for image in images]
    assert 255 * flat(ImageSet.of(images)) == pytest.approx(np.array(expected), abs=1.01)


def test_an_image_of_any_one_colour_is_blank():
    images = np.zeros((4, 3, 8, 8), np.uint8)
    images[1, 0], images[2, :, 0], images[3, :, 0] = 200, 1, 9
    assert blank(images).tolist() == [True, True, True, False]
