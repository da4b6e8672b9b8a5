"""One picture, stored in every way, gives the same bytes."""

import numpy as np
import pytest
from PIL import Image
from pydicom import Dataset
from pydicom.uid import RLELossless, SecondaryCaptureImageStorage, generate_uid

from tests.samples import picture
from trainables.data.decode import with_own_range
from trainables.data.decoding import pixels
from trainables.data.decoding.pixels import Unreadable, fitted
from trainables.data.decoding.preprocess import picture_of
from trainables.data.decoding.read import read_picture
from trainables.data.importers import read_catalog
from trainables.data.importers.files import Files
from trainables.settings.preprocessing import Preprocessing
from trainables.settings.sources import Source

GREY = picture()
WIDE = GREY.astype(np.int64)
TWELVE = np.rint(WIDE * 4095 / 255).astype(np.uint16)


def save_dicom(path, values, bits, photometric="MONOCHROME2", syntax=None, **tags):
    file = Dataset()
    file.SOPClassUID, file.SOPInstanceUID = SecondaryCaptureImageStorage, generate_uid()
    file.set_pixel_data(values, photometric, bits)
    file.update(tags)
    if syntax:
        file.compress(syntax)
    file.save_as(path, enforce_file_format=True)


def save_lossless_jpeg_dicom(path):
    import gdcm

    save_dicom(path, TWELVE, 12)
    reader, change, writer = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax(), gdcm.ImageWriter()
    reader.SetFileName(str(path))
    assert reader.Read()
    change.SetTransferSyntax(gdcm.TransferSyntax(gdcm.TransferSyntax.JPEGLosslessProcess14_1))
    change.SetInput(reader.GetImage())
    assert change.Change()
    writer.SetFileName(str(path))
    writer.SetFile(reader.GetFile())
    writer.SetImage(change.GetOutput())
    assert writer.Write()


def save_rotated(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(GREY)).save(path, "JPEG", quality=100, exif=exif)


def save_palette(path):
    image = Image.fromarray(255 - GREY).convert("P")
    image.putpalette([255 - index for index in range(256) for _ in range(3)])
    image.save(path, "PNG")


def save_windowed(path):
    tags = {"RescaleSlope": 2, "RescaleIntercept": -1000, "WindowCenter": [620.5, 0], "WindowWidth": [2041, 10]}
    save_dicom(path, (4 * WIDE + 300).astype(np.uint16), 16, **tags)


WAYS = {
    **{
        mode: lambda path, m=mode: Image.fromarray(GREY).convert(m).save(path, "PNG")
        for mode in ("L", "LA", "RGB", "RGBA")
    },
    "palette": save_palette,
    "16 bits": lambda path: Image.fromarray((WIDE * 257).astype(np.uint16)).save(path, "PNG"),
    "12 bits in 16": lambda path: Image.fromarray(TWELVE).save(path, "PNG"),
    "float tiff": lambda path: Image.fromarray((GREY / 255).astype(np.float32)).save(path, "TIFF"),
    "rotated jpeg": save_rotated,
    "dicom 8": lambda path: save_dicom(path, GREY, 8),
    "dicom 12": lambda path: save_dicom(path, TWELVE, 12),
    "dicom 16": lambda path: save_dicom(path, (WIDE * 257).astype(np.uint16), 16),
    "dicom signed": lambda path: save_dicom(path, (WIDE * 257 - 32768).astype(np.int16), 16),
    "dicom inverted": lambda path: save_dicom(path, 4095 - TWELVE, 12, "MONOCHROME1"),
    "dicom rescaled": lambda path: save_dicom(path, TWELVE, 12, RescaleSlope=2, RescaleIntercept=-1024),
    "dicom windowed": save_windowed,
    "dicom rgb": lambda path: save_dicom(path, np.stack([GREY] * 3, axis=2), 8, "RGB"),
    "dicom rle": lambda path: save_dicom(path, TWELVE, 12, syntax=RLELossless),
    "dicom lossless jpeg": save_lossless_jpeg_dicom,
}
ARRAYS = {
    "bytes": GREY[None],
    "int64": WIDE[None],
    "16 bits": (WIDE * 257).astype(np.uint16)[None],
    "0 to 1": (GREY / 255)[None],
    "-1 to 1": (GREY / 127.5 - 1).astype(np.float32)[None],
    "0 to 255": GREY.astype(np.float32)[None],
    "channels last": np.stack([GREY] * 3, axis=2)[None],
    "channels first": GREY[None, None],
}


def assert_is_the_picture(found):
    for size, channels in ((32, 1), (12, 1), (12, 3)):
        expected = np.asarray(Image.fromarray(GREY).resize((size, size), Image.Resampling.BILINEAR))
        made = fitted(found, size, channels)
        assert made.shape == (channels, size, size)
        assert np.abs(made.astype(int) - expected).max() <= 1


@pytest.mark.parametrize("save", WAYS.values(), ids=WAYS)
def test_every_kind_of_file(tmp_path, save):
    save(tmp_path / "no-extension")
    assert_is_the_picture(read_picture(tmp_path / "no-extension"))


@pytest.mark.parametrize("array", ARRAYS.values(), ids=ARRAYS)
def test_every_kind_of_array(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    source = Source(path=str(tmp_path / "a.npy"))
    catalog = read_catalog(source, labelled=False)
    preprocessing = with_own_range(Preprocessing(size=32, channels=1), catalog, source)
    assert_is_the_picture(picture_of(catalog.pictures.find("0"), preprocessing))


def test_an_unusual_range_is_asked_for_and_then_used(tmp_path):
    Image.fromarray((4.0 * GREY - 500).astype(np.float32)).save(tmp_path / "a.tif")
    with pytest.raises(Unreadable, match="pixel_range"):
        read_picture(tmp_path / "a.tif")
    assert_is_the_picture(read_picture(tmp_path / "a.tif", (-500, 520)))


@pytest.mark.parametrize("way", ["L", "rotated jpeg", "dicom 12", "dicom rle", "dicom lossless jpeg"])
def test_cut_off_and_oversized_files_are_refused(tmp_path, monkeypatch, way):
    WAYS[way](path := tmp_path / "image")
    with monkeypatch.context() as patch:
        patch.setattr(pixels, "MAX_PIXELS", 1000)
        with pytest.raises(Unreadable, match="limit"):
            read_picture(path)
    path.write_bytes(path.read_bytes()[:-120])
    with pytest.raises(Unreadable, match="cut off"):
        read_picture(path)


def test_a_narrow_signed_picture_with_no_window_keeps_its_contrast(tmp_path):
    save_dicom(tmp_path / "a.dcm", (WIDE - 100).astype(np.int16), 16)
    assert read_picture(tmp_path / "a.dcm")[..., 0] == pytest.approx((WIDE - WIDE.min()) / np.ptp(WIDE), abs=1e-6)


def test_a_dicom_file_names_its_patient(tmp_path):
    save_dicom(tmp_path / "1.2.840.1", GREY, 8, PatientID="case 7", PatientSex="F")
    names = list(read_catalog(Source(path=str(tmp_path)), labelled=False).table["image"])
    assert [(facts["patient"], facts["sex"]) for facts in Files(tmp_path).scan(names)] == [("case 7", "F")]
