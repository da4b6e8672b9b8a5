"""How pictures are made square, their altered copies, and OOD sets that differ in a trivial way."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score

from tests.samples import picture
from trainables.data.decoding.preprocess import pixels_of
from trainables.data.overview import overview
from trainables.data.prepare import prepare
from trainables.settings.preprocessing import Preprocessing
from trainables.settings.sources import Data, Ood

IMAGES = np.stack([picture(seed, 16) for seed in range(80)])
EVERY = slice(None)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    path = tmp_path_factory.mktemp("altered") / "a.npz"
    np.savez(path, images=IMAGES, labels=np.arange(80) % 2)
    return Data(path=str(path))


def saved(folder, images):
    np.save(folder / "ood.npy", images)
    return str(folder / "ood.npy")


@pytest.mark.parametrize("is_tall", [False, True])
def test_a_picture_is_cropped_to_its_centre_or_padded_with_black(is_tall):
    wide = picture(0, 16)[:8]

    def fitted(size, fit):
        found = pixels_of(wide.T if is_tall else wide, Preprocessing(size=size, channels=1, fit=fit))[0]
        return found.T if is_tall else found

    assert np.array_equal(fitted(8, "crop"), wide[:, 4:12])
    assert np.array_equal(fitted(16, "pad"), np.pad(wide, ((4, 4), (0, 0))))


def test_training_and_prediction_fit_alike_and_an_ood_set_may_have_its_own_fit(tmp_path):
    np.savez(tmp_path / "a.npz", images=IMAGES[:, :8], labels=np.arange(80) % 2)
    data, path = Data(path=str(tmp_path / "a.npz"), size=8), saved(tmp_path, IMAGES[:8, 8:])
    prepare(data)  # whose squeezed images are then in the cache
    prepared = prepare(replace(data, fit="crop"), {"same": Ood(path=path), "padded": Ood(path=path, fit="pad")})
    assert np.array_equal(prepared.data.images().take(EVERY)[:, 0], IMAGES[:, :8, 4:12])
    assert np.array_equal(pixels_of(IMAGES[0, :8], prepared.preprocessing)[0], IMAGES[0, :8, 4:12])
    assert np.array_equal(prepared.ood["same"].images().take(EVERY)[:, 0], IMAGES[:8, 8:, 4:12])
    assert not prepared.ood["padded"].images().take(EVERY)[:, 0, :2].any()
    [warning] = [text for text in prepared.cautions if "data.fit" in text]
    assert "padded has the fit pad" in warning


def enlarged_centre(image):
    return np.asarray(Image.fromarray(image).resize((16, 16), Image.Resampling.BILINEAR, box=(4, 4, 12, 12)))


@pytest.mark.parametrize(
    ("keys", "alter"), [({"rotate": 90}, np.rot90), ({"invert": True}, np.invert), ({"crop": 0.5}, enlarged_centre)]
)
def test_an_ood_set_may_be_the_datas_own_images_altered(data, keys, alter):
    prepared = prepare(data, {"odd": Ood(**keys)})
    for name in ("val", "test"):
        split = prepared.split(name)
        expected = np.stack([alter(image) for image in split.images.take(EVERY)[:, 0]])
        assert np.abs(split.ood["odd"].take(EVERY)[:, 0].astype(int) - expected).max() <= 1


def test_shifted_copies_are_of_the_validation_images_and_made_only_when_asked_for(data, tmp_path, monkeypatch):
    assert not prepare(data).training().val.shifted
    prepared = prepare(data, robust=True)
    assert not prepared.split("test").shifted
    for drawn in (prepared, prepared.with_resplits(1).for_trial(1)):
        val = drawn.training().val
        assert list(val.shifted) == ["darker", "blurred", "noisy", "zoomed"]
        for copies in val.shifted.values():
            assert np.array_equal(copies.names, val.images.names)
            assert np.array_equal(copies.labels, val.images.labels)
            pixels = copies.take(EVERY).ravel(), val.images.take(EVERY).ravel()
            assert not np.array_equal(*pixels)
            assert np.corrcoef(*pixels)[0, 1] > 0.85

    noisy = prepared.split("val").shifted["noisy"].take(EVERY)
    monkeypatch.setenv("JEMSWEEP_CACHE", str(tmp_path))
    assert np.array_equal(prepare(data, robust=True).split("val").shifted["noisy"].take(EVERY), noisy)


@pytest.mark.parametrize(
    ("alter", "expected"),
    [
        (lambda images: images, []),
        (lambda images: images // 4 * 3, ["mean brightness"]),
        (lambda images: np.concatenate([images[:20] // 2, images[20:] // 2 + 127]), ["mean brightness"]),
        (lambda images: images[:, :12], ["aspect ratio"]),
    ],
)
def test_an_ood_set_that_a_trivial_measure_separates_is_pointed_out(data, tmp_path, alter, expected):
    images = alter(np.stack([picture(seed, 16) for seed in range(100, 140)]))
    seen = overview(prepare(data, {"odd": Ood(path=saved(tmp_path, images))}))
    assert [text[4:].partition(" alone")[0] for text in seen["warnings"] if "OOD set odd" in text] == expected
    by_darkness = roc_auc_score([1] * 40 + [0] * 80, [-image.mean() for image in (*images, *IMAGES)])
    assert seen["ood"]["odd"]["separation"]["brightness"] >= by_darkness - 0.01
