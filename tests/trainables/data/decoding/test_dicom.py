"""DICOM's tables, padding, polarity, compressions and missing headers."""

import imagecodecs
import numpy as np
import pytest
from pydicom import Dataset, dcmread, uid
from pydicom.encaps import encapsulate

from tests.trainables.data.decoding.test_pixels import GREY, TWELVE, WIDE, assert_is_the_picture, save_dicom
from trainables.data.decoding import dicom
from trainables.data.decoding.pixels import Unreadable
from trainables.data.decoding.read import looks_like_image, read_picture

RAMP = np.arange(4096)
WINDOW = {"WindowCenter": 1128, "WindowWidth": 256}  # black at 1000 and white at 1255


@pytest.fixture
def path(tmp_path):
    return tmp_path / "image"


def sequence(**tags):
    item = Dataset()
    item.update(tags)
    return [item]


def table(entries, bits, first=0, dtype="<u2"):
    item = Dataset()
    item.add_new("LUTDescriptor", "US", [len(entries) % 2**16, first % 2**16, bits])
    if dtype:
        item.add_new("LUTData", "OW", np.rint(entries).astype(dtype).tobytes())
    else:
        item.add_new("LUTData", "US", np.rint(entries).astype(int).tolist())
    return [item]


def save_compressed(path, values, bits, syntax, frame, photometric="MONOCHROME2"):
    save_dicom(path, values, bits, photometric)
    file = dcmread(path)
    file.file_meta.TransferSyntaxUID = syntax
    file.PixelData = encapsulate([frame])
    file["PixelData"].VR = "OB"
    file.save_as(path)


VOI_TABLES = {
    "8 bits": table(RAMP * 255 / 4095, 8),
    "8 bits, two to a word": table(RAMP * 255 / 4095, 8, dtype="u1"),
    "8 bits as numbers": table(RAMP * 255 / 4095, 8, dtype=None),
    "8 declared, 16 held": table(RAMP * 65535 / 4095, 8),
    "16 declared, 12 held": table(RAMP, 16),
    "16 declared, 14 held": table(RAMP * 16383 / 4095, 16),
    "sound 16 bits": table(RAMP * 65535 / 4095, 16),
    "sound 12 bits": table(RAMP, 12),
    "sound 65,536 entries": table(np.minimum(np.arange(2**16), 4095), 12),
}


@pytest.mark.parametrize("name", VOI_TABLES)
def test_voi_tables(path, name):
    save_dicom(path, TWELVE, 12, VOILUTSequence=VOI_TABLES[name])
    assert_is_the_picture(read_picture(path))


def test_a_dim_table_stays_dim(path):
    save_dicom(path, TWELVE, 12, VOILUTSequence=table(RAMP * 0.4, 12))
    assert read_picture(path)[..., 0] == pytest.approx(0.4 * GREY / 255, abs=1e-3)


def test_a_table_may_begin_below_zero_and_clips_at_its_ends(path):
    values = np.array([[0, 24, 124, 279, 4095]], dtype=np.uint16)
    save_dicom(path, values, 12, RescaleSlope=1, RescaleIntercept=-1024, VOILUTSequence=table(RAMP[:256], 8, -1000))
    assert read_picture(path).ravel() == pytest.approx([0, 0, 100 / 255, 1, 1])


def test_a_modality_table_of_12_bits(path):
    save_dicom(path, TWELVE, 12, ModalityLUTSequence=table(1000 + RAMP * 255 / 4095, 12), **WINDOW)
    assert_is_the_picture(read_picture(path))


@pytest.mark.parametrize("place", ["SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"])
@pytest.mark.parametrize("voi", [WINDOW, {"VOILUTSequence": table(RAMP[:256], 8, 1000)}], ids=["window", "table"])
def test_functional_groups(path, place, voi):
    rescale = sequence(RescaleSlope=0.25, RescaleIntercept=1000)
    group = sequence(FrameVOILUTSequence=sequence(**voi), PixelValueTransformationSequence=rescale)
    save_dicom(path, (4 * WIDE).astype(np.uint16), 16, **{place: group})
    assert_is_the_picture(read_picture(path))


@pytest.mark.parametrize(
    ("values", "photometric", "border", "tags"),
    [
        (TWELVE, "MONOCHROME2", 65535, {"PixelPaddingValue": 65535}),
        (TWELVE, "MONOCHROME2", 62000, {"PixelPaddingValue": 65535, "PixelPaddingRangeLimit": 60000}),
        (4095 - TWELVE, "MONOCHROME1", 65535, {"PixelPaddingValue": 65535}),
        (TWELVE.astype(np.int16), "MONOCHROME2", -32768, {"PixelPaddingValue": -32768}),
        (TWELVE.astype(np.int16), "MONOCHROME2", -1500, {"PixelPaddingValue": -2000, "PixelPaddingRangeLimit": -1}),
        ((WIDE + 1000).astype(np.uint16), "MONOCHROME2", 9000, {"PixelPaddingValue": 9000} | WINDOW),
    ],
)
def test_padding_is_black_and_no_part_of_the_range(path, values, photometric, border, tags):
    save_dicom(path, np.pad(values, ((2, 0), (0, 0)), constant_values=border), 16, photometric, **tags)
    picture = read_picture(path)
    assert not picture[:2].any()
    assert_is_the_picture(picture[2:])


@pytest.mark.parametrize(("photometric", "warnings"), [("MONOCHROME1", 0), ("MONOCHROME2", 1)])
def test_an_inverse_shape_inverts_once(path, caplog, monkeypatch, photometric, warnings):
    monkeypatch.setattr(dicom, "_warned_of", set())
    save_dicom(path, 4095 - TWELVE, 12, photometric, PresentationLUTShape="INVERSE")
    for _ in range(2):
        assert_is_the_picture(read_picture(path))
    assert caplog.text.count(f"{path} is MONOCHROME2 with PresentationLUTShape INVERSE") == warnings


def test_colour_of_12_bits_in_16(path):
    save_dicom(path, np.dstack([TWELVE] * 3), 16, "RGB")
    assert_is_the_picture(read_picture(path))


SIGNED = (WIDE * 257 - 32768).astype(np.int16)
COLOUR = np.dstack([GREY] * 3)
COMPRESSED = {
    "htj2k": (TWELVE, 12, uid.HTJ2KLossless, imagecodecs.htj2k_encode(TWELVE, reversible=True)),
    "signed htj2k": (SIGNED, 16, uid.HTJ2KLosslessRPCL, imagecodecs.htj2k_encode(SIGNED, reversible=True)),
    "rgb htj2k": (COLOUR, 8, uid.HTJ2K, imagecodecs.htj2k_encode(COLOUR, reversible=True), "RGB"),
    "12-bit jpeg": (TWELVE, 12, uid.JPEGExtended12Bit, imagecodecs.jpeg8_encode(TWELVE, 100, bitspersample=12)),
    "jpeg-ls": (TWELVE, 16, uid.JPEGLSLossless, imagecodecs.jpegls_encode(TWELVE)),
    "jpeg 2000": (TWELVE, 16, uid.JPEG2000Lossless, imagecodecs.jpeg2k_encode(TWELVE, codecformat="j2k")),
}


@pytest.mark.parametrize("name", COMPRESSED)
def test_compressions(path, name):
    save_compressed(path, *COMPRESSED[name])
    assert_is_the_picture(read_picture(path))


@pytest.mark.parametrize("name", COMPRESSED)
def test_half_a_frame_is_unreadable(path, name):
    values, bits, syntax, frame, *rest = COMPRESSED[name]
    save_compressed(path, values, bits, syntax, frame[: len(frame) // 2], *rest)
    with pytest.raises(Unreadable, match="damaged"):
        read_picture(path)


def test_jpeg_ls_that_makes_its_decoder_abort_is_unreadable(path):
    save_compressed(path, TWELVE, 16, uid.JPEGLSLossless, imagecodecs.jpegls_encode(TWELVE[:8, :8].copy()))
    with pytest.raises(Unreadable, match="damaged"):
        read_picture(path)


@pytest.mark.parametrize("preamble", [None, bytes(128)], ids=["bare", "preamble"])
@pytest.mark.parametrize(("implicit", "little"), [(True, True), (False, True), (False, False)])
def test_a_file_with_no_transfer_syntax(path, preamble, implicit, little):
    file = Dataset()
    file.SOPClassUID, file.PatientID = uid.ComputedRadiographyImageStorage, "case 7"
    file.set_pixel_data(TWELVE, "MONOCHROME2", 12)
    del file.file_meta
    file.preamble = preamble
    file.PixelData = TWELVE.astype("<u2" if little else ">u2").tobytes()
    file.save_as(path, implicit_vr=implicit, little_endian=little)
    assert looks_like_image(path)
    assert dicom.facts_of(path)["patient"] == "case 7"
    assert_is_the_picture(read_picture(path))


def test_a_compressed_file_whose_preamble_was_cut_away(path):
    save_compressed(path, *COMPRESSED["jpeg-ls"])
    path.write_bytes(path.read_bytes()[132:])
    assert_is_the_picture(read_picture(path))
