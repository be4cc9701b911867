"""Selects descriptive tags, applies orientations, and marks an image as a reconstruction."""

import dataclasses
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from dipst_tf.imaging.exif import RATIONAL, SHORT, UNDEFINED, Entry, Tag, Tags, encode_exif, make_text_entry
from dipst_tf.imaging.image_data import ImageData, Metadata

RECONSTRUCTION_NOTE = (
    "Digital reconstruction: lost paint was filled by dipst-tf. It is not the work's present state."
)
TEXT_TAGS = {
    "Title": Tag.DocumentName,
    "Description": Tag.ImageDescription,
    "Author": Tag.Artist,
    "Copyright": Tag.Copyright,
    "Software": Tag.Software,
}
"""The PNG keywords that TIFF has tags for."""
# GeoTIFF's pixel scale, tie points, transformation and three key tags, then RPC coefficients.
_GEOREFERENCE_TAGS = {33550, 33922, 34264, 34735, 34736, 34737, 50844}
_GDAL_TAGS = {42112, 42113}  # metadata, and the value that stands for no data
DESCRIPTIVE_TAGS = {
    *_GEOREFERENCE_TAGS,
    *_GDAL_TAGS,
    *TEXT_TAGS.values(),
    *(Tag.Make, Tag.Model, Tag.PageName, Tag.DateTime, Tag.HostComputer, Tag.ImageID, Tag.Rating),
    *(Tag.XPTitle, Tag.XPComment, Tag.XPAuthor, Tag.XPKeywords, Tag.XPSubject, Tag.RatingPercent),
    *(Tag.ImageHistory, Tag.MaxSampleValue, Tag.WhitePoint, Tag.PrimaryChromaticities, Tag.TransferFunction),
}
_INCHES_PER_UNIT: dict[float | str, float] = {
    2: 1,
    3: 1 / 2.54,
    "inch": 1,
    "cm": 1 / 2.54,
    "mm": 1 / 25.4,
    "m": 100 / 2.54,
}
_INCHES_PER_UNIT |= dict.fromkeys(("um", "micron", "microns", "µm", "\\u00B5m"), 1 / 25400)
_TRANSPOSED_TAG_PAIRS = (
    (Tag.ExifImageWidth, Tag.ExifImageHeight),
    (Tag.FocalPlaneXResolution, Tag.FocalPlaneYResolution),
)
_TRANSPOSED_XMP_PAIRS = (
    (b"exif:PixelXDimension", b"exif:PixelYDimension"),
    (b"tiff:ImageWidth", b"tiff:ImageLength"),
)

_EMPTY_XMP = (
    b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    b"</rdf:RDF></x:xmpmeta>"
)
_XMP_NOTE = (
    f'<rdf:Description rdf:about="" xmlns:dipst="urn:dipst-tf:1#" dipst:Note="{RECONSTRUCTION_NOTE}"/>'.encode()
)
_XMP_SOURCE_TYPE = (
    b'<rdf:Description rdf:about="" xmlns:Iptc4xmpExt="http://iptc.org/std/Iptc4xmpExt/2008-02-29/" '
    b'Iptc4xmpExt:DigitalSourceType="http://cv.iptc.org/newscodes/digitalsourcetype/%s"/>'
)
_XMP_OUTDATED = re.compile(  # as an attribute, or as an element
    rb"""\s[\w.-]+:DigitalSourceType\s*=\s*("[^"]*"|'[^']*')"""
    rb"""|<([\w.-]+:(?:DigitalSourceType|Thumbnails))\b(?:[^>]*/>|.*?</\2\s*>)""",
    re.DOTALL,
)
_XMP_ORIENTATION = re.compile(rb"""(tiff:Orientation(?:>|=["']))(\d)""")


def select_descriptive_tags(tags: Tags) -> Tags:
    """Drop the main directory's tags that describe how the file is stored."""
    return tags._replace(main={code: entry for code, entry in tags.main.items() if code in DESCRIPTIVE_TAGS})


def get_orientation(tags: Tags, xmp: bytes | None) -> float | None:
    """Return the EXIF orientation, 1 to 8, from the tags or else the XMP."""
    match = _XMP_ORIENTATION.search(xmp or b"")
    return tags.get_number(Tag.Orientation) or (int(match[2]) if match else None)


def get_resolution(tags: Tags, unit: str | None = None) -> tuple[float, float] | None:
    """Return the (x, y) resolution in dots per inch. `unit` is ImageJ's, which it stores outside the tags."""
    inches_per_unit = _INCHES_PER_UNIT.get(unit or tags.get_number(Tag.ResolutionUnit) or 2)
    x_resolution = tags.get_number(Tag.XResolution)
    y_resolution = tags.get_number(Tag.YResolution)
    return (
        (x_resolution / inches_per_unit, (y_resolution or x_resolution) / inches_per_unit)
        if inches_per_unit and x_resolution
        else None
    )


def orient_pixels(pixels: np.ndarray, orientation: float) -> np.ndarray:
    """Return a view of `pixels` (H, W, C) with the EXIF `orientation` applied."""
    pixels = pixels.swapaxes(0, 1) if orientation >= 5 else pixels
    return pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def orient_image(image: ImageData, orientation: float | None) -> ImageData:
    """Return `image` as a viewer displays it under the EXIF `orientation`."""
    if not orientation or not 2 <= orientation <= 8:
        return image
    pixels = np.ascontiguousarray(orient_pixels(image.pixels, orientation))
    metadata = orient_metadata(image.metadata, orientation)
    # A georeference addresses the stored pixels, and would misplace the turned ones.
    main = {code: entry for code, entry in metadata.tags.main.items() if code not in _GEOREFERENCE_TAGS}
    metadata = dataclasses.replace(
        metadata, tags=metadata.tags._replace(main=main), applied_orientation=int(orientation)
    )
    return dataclasses.replace(image, pixels=pixels, metadata=metadata)


def orient_metadata(metadata: Metadata, orientation: float) -> Metadata:
    """Return `metadata` for pixels to which `orientation` has been applied."""
    xmp = metadata.xmp and _XMP_ORIENTATION.sub(rb"\g<1>1", metadata.xmp)
    tags = metadata.tags
    dpi = metadata.dpi
    if orientation >= 5:
        codes = _build_swap_table(_TRANSPOSED_TAG_PAIRS)
        names = _build_swap_table(_TRANSPOSED_XMP_PAIRS)
        nested = {
            pointer: {codes.get(code, code): entry for code, entry in entries.items()}
            for pointer, entries in tags.nested.items()
        }
        xmp = xmp and re.sub(b"|".join(names), lambda name: names[name[0]], xmp)
        tags, dpi = tags._replace(nested=nested), dpi and dpi[::-1]
    return dataclasses.replace(metadata, xmp=xmp, tags=tags, dpi=dpi)


def _build_swap_table(pairs: Iterable[tuple[Any, Any]]) -> dict:
    return {first: second for pair in pairs for first, second in (pair, pair[::-1])}


def is_reconstruction(metadata: Metadata) -> bool:
    """Return whether `mark_as_reconstruction` produced this metadata."""
    return b"dipst:Note" in (metadata.xmp or b"")


def mark_as_reconstruction(metadata: Metadata, *, by_network: bool) -> Metadata:
    """Declare a reconstruction in the XMP, and in the description if there is none.

    Other valid metadata is kept.
    """
    xmp = metadata.xmp if metadata.xmp and b"</rdf:RDF>" in metadata.xmp else _EMPTY_XMP
    is_generated = by_network or b"trainedalgorithmicmedia" in xmp.lower()
    source_type = b"compositeWithTrainedAlgorithmicMedia" if is_generated else b"algorithmicallyEnhanced"
    statements = (b"" if b"dipst:Note" in xmp else _XMP_NOTE) + _XMP_SOURCE_TYPE % source_type
    xmp = _XMP_OUTDATED.sub(b"", xmp).replace(b"</rdf:RDF>", statements + b"</rdf:RDF>", 1)
    tags = metadata.tags
    if "Description" not in metadata.text and not tags.get_number(Tag.ImageDescription):
        tags = tags._replace(main=tags.main | {Tag.ImageDescription: make_text_entry(RECONSTRUCTION_NOTE)})
    return dataclasses.replace(
        metadata, xmp=xmp, tags=tags, text={"Disclaimer": RECONSTRUCTION_NOTE} | metadata.text
    )


def build_exif_block(metadata: Metadata) -> bytes:
    """Serialise the tags, resolution and IPTC, for a format that stores them as one EXIF block."""
    main = dict(metadata.tags.main)
    if metadata.dpi and main:
        x_resolution, y_resolution = (
            Entry.from_numbers(RATIONAL, round(dpi * 1000), 1000) for dpi in metadata.dpi
        )
        main |= {
            Tag.XResolution: x_resolution,
            Tag.YResolution: y_resolution,
            Tag.ResolutionUnit: Entry.from_numbers(SHORT, 2),
        }
    if metadata.iptc:
        main[Tag.IPTCNAA] = Entry(UNDEFINED, metadata.iptc)
    return encode_exif(metadata.tags._replace(main=main)) if main or metadata.tags.nested else b""
