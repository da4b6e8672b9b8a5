"""What an image file says about how it was made. Nothing here describes the patient."""

import warnings
from contextlib import suppress
from pathlib import Path

from PIL import ExifTags, Image

from trainables.data.decoding import dicom, pillow
from trainables.data.decoding.signatures import HEAD_BYTES, format_of

Properties = dict[str, str | float]

SCANNER_TAGS = (
    *("InstitutionName", "StationName", "Manufacturer", "ManufacturerModelName", "DeviceSerialNumber"),
    *("SoftwareVersions", "Modality", "DetectorType", "ConversionType", "ImagerPixelSpacing", "KVP"),
)
PICTURE_TAGS = ("Columns", "Rows", "BitsStored", "PhotometricInterpretation")
PNG_DEPTH = 24  # the place of the byte that holds it


def properties_of(path: Path) -> Properties:
    """By the words that a person would use. A header that cannot be read gives the format alone."""
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    kind = format_of(head)
    with suppress(Exception), warnings.catch_warnings(action="ignore"):  # the readers raise many kinds
        return {"format": str(kind)} | (_of_dicom(path) if kind == "DICOM" else _of_picture(path, head))
    return {"format": str(kind)}


def _of_picture(path: Path, head: bytes) -> Properties:
    with Image.open(path, formats=pillow.FORMATS) as image:
        tiff_depth = getattr(image, "tag_v2", {}).get(ExifTags.Base.BitsPerSample, 8)
        found = _sizes(*image.size) | {
            "bit depth": str(head[PNG_DEPTH] if image.format == "PNG" else tiff_depth),
            "colour mode": image.mode,
            "compression": str([image.info.get("compression"), image.info.get("progressive")]),
            "dots per inch": str(image.info.get("dpi")),
        }
        if tables := getattr(image, "quantization", None):
            found["JPEG quality"] = -sum(tables[0])
        return found


def _of_dicom(path: Path) -> Properties:
    header = dicom.open_file(path, stop_before_pixels=True, specific_tags=[*SCANNER_TAGS, *PICTURE_TAGS])
    return _sizes(header.Columns, header.Rows) | {
        "bit depth": str(header.get("BitsStored")),
        "colour mode": str(header.get("PhotometricInterpretation")),
        "compression": str(header.file_meta.TransferSyntaxUID),
        **{f"DICOM tag {tag}": str(header.get(tag)) for tag in SCANNER_TAGS},
    }


def _sizes(width: int, height: int) -> Properties:
    return {"width": width, "height": height, "aspect ratio": width / height}
