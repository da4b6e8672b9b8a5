import random
import tracemalloc

import numpy as np
import pytest
import torch
from torch.utils.data import Dataset, IterableDataset

from trainables.data.importing import SweepSources
from trainables.data.prepare import prepare
from trainables.errors import InputError
from trainables.settings.sources import Data, Ood

IMAGES = np.random.default_rng(0).random((40, 3, 8, 8), np.float32)
LABELS = np.arange(40) % 2
DATA = Data(path="mine:data")


class Flipping(Dataset):
    def __init__(self, flips=lambda number: False):
        self.flips = flips

    def __len__(self):
        return len(IMAGES)

    def __getitem__(self, number):
        image = torch.from_numpy(IMAGES[number])
        return image.flip(-1) if self.flips(number) else image, torch.tensor(LABELS[number])


class Shuffled(IterableDataset):
    def __len__(self):
        return len(IMAGES)

    def __iter__(self):
        return ((IMAGES[number], LABELS[number]) for number in np.random.permutation(len(IMAGES)))


@pytest.fixture
def made_by(monkeypatch):
    def made_by(make):
        monkeypatch.setattr("trainables.data.importers.arrays.imported", lambda _: make)
        return SweepSources(DATA, {}, 0)

    return made_by


def contents(sources):
    return sorted(sources.labelled().table[["digest", "label"]].itertuples(index=False))


@pytest.mark.parametrize("make", [Flipping, Shuffled, lambda: zip(IMAGES, LABELS, strict=True)])
def test_pairs_have_the_digests_of_their_stack(make, made_by):
    assert contents(made_by(make)) == contents(made_by(lambda: {"images": IMAGES, "labels": LABELS}))


def test_images_of_several_types_are_read_as_numpy_stacks_them(made_by):
    images = [np.eye(8, dtype=np.uint8), np.full((8, 8), 200, np.float32)]
    stacked = contents(made_by(lambda: {"images": np.stack(images), "labels": ["a", "b"]}))
    assert contents(made_by(lambda: list(zip(images, "ab", strict=True)))) == stacked


@pytest.mark.parametrize("draw", [random.random, np.random.rand, lambda: torch.rand(1), random.Random(0).random])
def test_a_transform_that_acts_now_and_then_is_refused(draw, made_by):
    def dataset():
        return Flipping(lambda number: draw() < 0.1)

    for make in (dataset, lambda: (dataset()[number] for number in range(40))):
        with pytest.raises(InputError, match=r"mine:data: .*random transforms.*`augment`, or in your own loop"):
            made_by(make).labelled()
    with pytest.raises(InputError, match="random transforms"):
        made_by(dataset).foreign(Ood(path="mine:data"))


def test_draws_that_are_seeded_by_the_images_number_are_no_random_transform(made_by):
    def flips(number):
        random.seed(number)
        return random.random() < 0.5

    assert len(made_by(lambda: Flipping(flips)).labelled().table) == 40


def test_a_stored_sweep_goes_on_with_the_one_draw_that_it_began_with(made_by):
    def seeded():
        generator = random.Random(0)
        return Flipping(lambda number: generator.random() < 0.5)

    first = seeded()
    frozen = [first[number] for number in range(40)]
    made_by(lambda: frozen)
    stored = prepare(DATA)
    made_by(seeded)
    assert prepare(DATA, stored=stored.to_store()).fingerprints == stored.fingerprints


def test_a_large_set_is_never_in_memory(made_by):
    sources = made_by(lambda: ((np.full((256, 256), number, np.uint8), number % 2) for number in range(200)))
    tracemalloc.start()
    sources.labelled()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200 * 256**2 / 4


@pytest.mark.parametrize(
    ("pairs", "words"),
    [
        ([], "no .image, label. pair"),
        ([(np.eye(8), 0), (np.eye(9), 1)], "image 1 has the shape"),
        ([(np.eye(8), 0), (np.eye(8), [1, 0])], "labels differ in length"),
        ([np.eye(8)], "must return a mapping of arrays"),
        (None, "must return a mapping of arrays"),
    ],
)
def test_what_is_no_set_of_pairs_is_refused(pairs, words, made_by):
    with pytest.raises(InputError, match=words):
        made_by(lambda: pairs).labelled()
