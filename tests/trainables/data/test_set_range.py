"""A set of 16-bit files has one range, which a model keeps."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from tests.trainables.data.decoding.test_pixels import save_dicom
from trainables.data import set_range
from trainables.data.decode import decoded
from trainables.data.decoding.pixels import Unreadable
from trainables.data.decoding.preprocess import pixels_of
from trainables.data.identify import identified
from trainables.data.importers import read_catalog
from trainables.data.new_sets import unlabelled_set
from trainables.data.prepare import prepare
from trainables.settings.preprocessing import Preprocessing
from trainables.settings.sources import Data, Ood, Source

PLAIN = Preprocessing(size=16, channels=1)
MODEL = replace(PLAIN, detected_range=(0, 4095))


def grey_with(peak, dtype=np.uint16):
    """2000 everywhere but in one corner."""
    values = np.full((16, 16), 2000, dtype)
    values[0, 0] = peak
    return values


def saved(folder, peaks):
    for number, peak in enumerate(peaks):
        Image.fromarray(grey_with(peak)).save(folder / f"{number}.png")
    return Source(path=str(folder))


def read(source, **catalog):
    table = decoded(replace(identified(read_catalog(source, labelled=False)), **catalog), source, PLAIN, "data")
    return table.pixel_range, table.images().take(slice(None))[:, 0, -1, -1].tolist()


@pytest.mark.parametrize("sample", [1, 32], ids=["found late", "in the sample"])
@pytest.mark.parametrize(("peak", "white"), [(4095, 4095), (4096, 4096), (5000, 8191), (60000, 65535)])
def test_equal_values_are_equally_bright_in_every_file(tmp_path, monkeypatch, sample, peak, white):
    monkeypatch.setattr(set_range, "SAMPLE", sample)
    source = saved(tmp_path, [3000, 4095, peak])
    for _ in ("decoded", "cached"):
        assert read(source) == ((0, white), [round(255 * 2000 / white)] * 3)


def test_a_stored_range_is_kept_and_each_file_may_have_its_own(tmp_path):
    source = saved(tmp_path, [4095, 4096])
    assert read(source, pixel_range=(0, 8191)) == ((0, 8191), [62, 62])
    assert read(replace(source, range_per_file=True)) == (None, [125, 8])


def test_arrays_and_signed_dicom_files_have_one_range_too(tmp_path):
    for number, lowest in enumerate((-1000, -10, 0)):
        save_dicom(tmp_path / f"{number}.dcm", grey_with(lowest, np.int16), 16)
    assert read(Source(path=str(tmp_path))) == ((-1024, 4095), [151] * 3)
    np.save(tmp_path / "a.npy", np.stack([grey_with(4095), grey_with(4096)]))
    assert read(Source(path=str(tmp_path / "a.npy"))) == ((0, 4096), [125, 125])


def test_a_model_neither_darkens_a_brighter_image_nor_clips_it_silently(caplog):
    assert [pixels_of(grey_with(4096), one)[0, -1, -1] for one in (MODEL, PLAIN)] == [125, 125]
    assert not caplog.text
    assert pixels_of(grey_with(60000), MODEL)[0, -1, -1] == 125
    assert "clipped" in caplog.text
    with pytest.raises(Unreadable, match="trained with 0 as black and 4095 as white"):
        pixels_of(grey_with(2000) * 4, MODEL)
    assert pixels_of(grey_with(4096), replace(MODEL, range_per_file=True))[0, -1, -1] == 8


def test_a_new_set_is_read_in_the_models_range_unless_it_is_on_another_scale(tmp_path):
    source = saved(tmp_path, [5000, 6000])
    dim = unlabelled_set(source, replace(PLAIN, detected_range=(0, 65535)))
    assert (dim.images().take(slice(None))[:, 0, -1, -1].tolist(), dim.warnings) == ([8, 8], ())
    bright = unlabelled_set(source, MODEL)
    assert bright.pixel_range == (0, 8191)
    assert "do not suit the model's range" in bright.warnings[0]


def test_a_sweep_gives_its_models_and_its_held_out_class_the_range_of_its_data(tmp_path):
    noise = np.random.default_rng(0)
    for label, peak in (("a", 4000), ("b", 8000), ("c", 3000)):
        (tmp_path / label).mkdir()
        for number in range(4):
            Image.fromarray(noise.integers(0, peak, (16, 16), np.uint16)).save(tmp_path / f"{label}/{number}.png")
    data, ood = Data(path=str(tmp_path), size=16), {"c": Ood(classes=("c",))}
    first = prepare(data, ood)
    for prepared in (first, prepare(data, ood, stored=first.to_store())):
        assert prepared.preprocessing.detected_range == prepared.ood["c"].pixel_range == (0, 8191)
        images = prepared.data.images(classes=prepared.classes)
        alone = [pixels_of(tmp_path / name, prepared.preprocessing) for name in images.names]
        assert np.array_equal(alone, images.take(slice(None)))
