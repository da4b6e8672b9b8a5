"""Files other than DICOM whose values are easy to get wrong."""

import struct
import zlib
from io import BytesIO

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps
from PIL.PngImagePlugin import PngInfo

from tests.trainables.data.decoding.test_pixels import GREY, TWELVE, WAYS, WIDE, assert_is_the_picture
from trainables.data.decoding.pixels import Unreadable
from trainables.data.decoding.read import looks_like_image, read_picture

SIXTEEN = (WIDE * 257).astype(np.uint16)
OPAQUE = np.full_like(TWELVE, 65535)
TWELVE_RGB = np.dstack([TWELVE] * 3)


def tiff(*pages, **options):
    """A page is an array, or an array and its own options."""
    file = BytesIO()
    with tifffile.TiffWriter(file, byteorder=options.pop("byteorder", "<")) as writer:
        for page in pages:
            values, own = page if isinstance(page, tuple) else (page, {})
            writer.write(values, **options, **own)
    return file.getvalue()


def saved(values, kind, **options):
    file = BytesIO()
    Image.fromarray(values).save(file, kind, **options)
    return file.getvalue()


def netpbm(kind, white, values):
    header = f"P{kind}\n# a comment, 7 7\n{values.shape[1]} {values.shape[0]}\n{white}\n".encode()
    if kind in (2, 3):
        return header + " ".join(map(str, values.ravel())).encode()
    return header + values.astype(">u2" if white > 255 else "u1").tobytes()


def with_chunk(png, kind, data):
    """Puts a chunk after the header, which ends at byte 33."""
    return png[:33] + struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data)) + png[33:]


def exif(orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    return tags


def long_text():
    text = PngInfo()
    text.add_itxt("XML:com.adobe.xmp", "x" * 2_000_000, zip=True)
    return text


THUMBNAIL = (GREY[::2, ::2], {"subfiletype": 1})
TURNED_PNG = imagecodecs.png_encode(np.rot90(TWELVE_RGB).copy())

TWELVE_BITS = {
    "rgb png": imagecodecs.png_encode(TWELVE_RGB),
    "rgba png": imagecodecs.png_encode(np.dstack([TWELVE_RGB, OPAQUE])),
    "grey and alpha png": imagecodecs.png_encode(np.dstack([TWELVE, OPAQUE])),
    "turned rgb png": with_chunk(TURNED_PNG, b"eXIf", exif(6).tobytes()[6:]),
    "pgm": netpbm(5, 4095, TWELVE),
    "text pgm": netpbm(2, 4095, TWELVE),
    "ppm": netpbm(6, 65535, TWELVE_RGB),
    "jpeg 2000": imagecodecs.jpeg2k_encode(TWELVE, bitspersample=12),
    "rgb jpeg 2000": imagecodecs.jpeg2k_encode(TWELVE_RGB, codecformat="j2k"),
    "white is zero": tiff(4095 - TWELVE, photometric="miniswhite"),
    "big-endian white is zero": tiff(4095 - TWELVE, photometric="miniswhite", byteorder=">", compression="lzw"),
    "rgb tiff": tiff(TWELVE_RGB, photometric="rgb"),
    "planar tiff": tiff(np.stack([TWELVE] * 3), photometric="rgb", planarconfig="separate"),
    "grey and alpha tiff": tiff(np.dstack([TWELVE, OPAQUE]), photometric="minisblack", extrasamples=[2]),
    "big-endian signed tiff": tiff(TWELVE.astype(np.int16), byteorder=">", compression="zlib"),
}
UNUSUAL = TWELVE_BITS | {
    "16-bit rgb png": imagecodecs.png_encode(np.dstack([SIXTEEN] * 3)),
    "10-bit pgm": netpbm(5, 1020, WIDE * 4),
    "16-bit white is zero": tiff(65535 - SIXTEEN, photometric="miniswhite"),
    "float white is zero": tiff(1 - GREY.astype(np.float32) / 255, photometric="miniswhite"),
    "double tiff": tiff(GREY / 255),
    "thumbnail first": tiff(THUMBNAIL, GREY),
    "large profile": saved(GREY, "PNG", icc_profile=bytes(2_000_000)),
    "large text, turned": saved(np.rot90(GREY), "PNG", pnginfo=long_text(), exif=exif(6)),
}
ORDINARY = {
    "8-bit pgm": netpbm(5, 255, GREY),
    "12 bits in a 16-bit pgm": netpbm(5, 65535, TWELVE),
    "8-bit tiff": tiff(GREY, compression="lzw"),
    "8-bit white is zero": tiff(255 - GREY, photometric="miniswhite"),
    "16-bit tiff": tiff(SIXTEEN),
    "thumbnail last": tiff(GREY, THUMBNAIL),
    "8-bit jpeg 2000": saved(GREY, "JPEG2000"),
    "16-bit jpeg 2000": saved(SIXTEEN, "JPEG2000"),
    "jpeg with a preview": saved(GREY, "MPO", quality=100, save_all=True, append_images=[Image.new("L", (8, 8))]),
    "bmp": saved(GREY, "BMP"),
    "gif": saved(GREY, "GIF"),
    "webp": saved(GREY, "WEBP", lossless=True),
}
SOUND = UNUSUAL | ORDINARY


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_file_gives_its_picture_whatever_its_ending(tmp_path, name):
    path = tmp_path / "image.txt"
    path.write_bytes(SOUND[name])
    assert looks_like_image(path)
    assert_is_the_picture(read_picture(path))


@pytest.mark.parametrize("content", TWELVE_BITS.values(), ids=TWELVE_BITS)
def test_the_users_range_is_in_stored_values(content):
    assert_is_the_picture(read_picture(BytesIO(content), (0, 4095)))


@pytest.mark.parametrize("content", SOUND.values(), ids=SOUND)
def test_half_a_file_is_unreadable(content):
    with pytest.raises(Unreadable, match="cut off"):
        read_picture(BytesIO(content[: len(content) // 2]))


@pytest.mark.parametrize("name", WAYS)
def test_ordinary_files_look_like_images(tmp_path, name):
    WAYS[name](tmp_path / "image")
    assert looks_like_image(tmp_path / "image")


def test_a_png_may_be_named_as_dicom(tmp_path):
    (tmp_path / "a.dcm").write_bytes(saved(GREY, "PNG"))
    assert_is_the_picture(read_picture(tmp_path / "a.dcm"))


@pytest.mark.parametrize("content", [b"", b"BMI,age,sex,label,view\n", b"P1 left,P2 right", b"PK\3\4", bytes(600)])
def test_other_files_do_not_look_like_images(tmp_path, content):
    (tmp_path / "a.png").write_bytes(content)
    assert not looks_like_image(tmp_path / "a.png")


def test_the_usual_range_is_asked_for_only_where_none_is_declared():
    asked = []

    def usual(values):
        asked.append(values.max())
        return 0, 8190

    for content in (saved(GREY, "PNG"), TWELVE_BITS["pgm"], TWELVE_BITS["jpeg 2000"]):
        assert_is_the_picture(read_picture(BytesIO(content), None, usual))
    assert_is_the_picture(read_picture(BytesIO(TWELVE_BITS["rgba png"]), (0, 4095), usual))
    assert not asked
    assert_is_the_picture(2 * read_picture(BytesIO(TWELVE_BITS["rgba png"]), None, usual))
    assert asked == [TWELVE.max()]


def test_a_dark_picture_keeps_its_declared_range():
    assert read_picture(BytesIO(netpbm(5, 4095, GREY // 16)))[..., 0] == pytest.approx(GREY // 16 / 4095)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_undone_as_pillow_undoes_it(orientation):
    png = saved(GREY[:20], "PNG", exif=exif(orientation))
    expected = np.asarray(ImageOps.exif_transpose(Image.open(BytesIO(png)))) / 255
    tags = [(274, "H", 1, orientation)]
    for content in (png, tiff(GREY[:20], extratags=tags), tiff(SIXTEEN[:20], extratags=tags)):
        assert np.allclose(read_picture(BytesIO(content))[..., 0], expected)


@pytest.mark.parametrize("kind", ["TIFF", "GIF", "PNG", "WEBP"])
def test_a_file_of_several_pictures_is_refused(tmp_path, kind):
    others = [Image.fromarray(255 - GREY), Image.fromarray(GREY // 2)]
    (tmp_path / "stack").write_bytes(saved(GREY, kind, save_all=True, append_images=others))
    with pytest.raises(Unreadable, match=r"holds 3 (pages|frames)"):
        read_picture(tmp_path / "stack")


def test_channels_that_are_not_colours_are_refused():
    with pytest.raises(Unreadable, match="5 channels"):
        read_picture(BytesIO(tiff(np.dstack([GREY] * 5), photometric="minisblack", planarconfig="contig")))


def test_nan_is_refused_under_the_users_range_too():
    with pytest.raises(Unreadable, match="NaN"):
        read_picture(BytesIO(tiff(np.full((4, 4), np.nan, np.float32))), (0, 1))
