"""JPEG 2000, AVIF and HEIC, which hold up to 16 bits in files made of boxes. They are only read."""

import dataclasses
import io
import os
import re
import struct
from typing import Any, BinaryIO

import numpy as np
from PIL import AvifImagePlugin, Jpeg2KImagePlugin

from dipst_tf.imaging import profiles
from dipst_tf.imaging.formats import pillow
from dipst_tf.imaging.image_data import (
    ImageData,
    TruncatedFileError,
    UnsupportedFormatError,
    check_size,
    make_multipage_error,
)
from dipst_tf.imaging.metadata import orient_metadata
from dipst_tf.imaging.pixels import expand_bit_depth

_CODESTREAM_MARKER = b"\xff\x4f\xff\x51"
_BIT_DEPTH_OFFSET = 42  # bytes from the marker to the first component's bit depth
_EXIF_BOX = b"uuidJpgTiffExif->JP2"
_HIGH_DEPTH_FLAG = 0x40  # in the third byte of the av1C box
_TWELVE_BIT_FLAG = 0x20
_DISPLAY_RESOLUTION_HEADER = b"\0\0\0\x12resd"
_METRES_PER_INCH = 0.0254
_CONTENT_BOX_TYPES = b"mdat", b"meta", b"jp2c", b"uuid", b"xml "


def read_jpeg_2000(file: BinaryIO, name: str) -> ImageData:
    import imagecodecs

    image = Jpeg2KImagePlugin.Jpeg2KImageFile(file)
    pillow.check_header(image, name)
    file.seek(0)
    content = _read_complete_boxes(file)
    start = content.index(_CODESTREAM_MARKER)
    pixels = np.atleast_3d(imagecodecs.jpeg2k_decode(content, planar=False, numthreads=os.cpu_count()))
    if pixels.dtype.kind == "u":
        pixels = expand_bit_depth(pixels, content[start + _BIT_DEPTH_OFFSET] + 1)
    xmp = re.search(rb"<x:xmpmeta.*?</x:xmpmeta>", content, re.DOTALL)
    info = (
        _read_display_resolution(content[:start])
        | image.info
        | {
            "icc_profile": (_find_box(content[:start], b"colr\2") or _find_box(content[:start], b"colr\3"))[2:],
            "exif": _find_box(content, _EXIF_BOX),
            "xmp": xmp and xmp[0],
        }
    )
    return pillow.attach_metadata(
        ImageData(pixels, name, declared_extras=() if image.mode == "CMYK" else None), info
    )


def read_avif(file: BinaryIO, name: str) -> ImageData:
    content = _read_complete_boxes(file)
    image = AvifImagePlugin.AvifImageFile(io.BytesIO(content))
    pillow.check_header(image, name)
    if (depth_flags := _find_box(content, b"av1C")[2]) & _HIGH_DEPTH_FLAG:  # Pillow would cut it to 8 bits
        import imagecodecs

        pixels = np.atleast_3d(imagecodecs.avif_decode(content, numthreads=os.cpu_count()))
        image_data = ImageData(expand_bit_depth(pixels, 12 if depth_flags & _TWELVE_BIT_FLAG else 10), name)
    else:
        image_data = pillow.decode_pixels(image, name)
    return pillow.attach_metadata(image_data, _add_cicp_profile(image.info, content, image_data))


def read_heic(file: BinaryIO, name: str) -> ImageData:
    try:
        import pillow_heif
    except ModuleNotFoundError as error:  # its wheels are under the GPL, so users choose whether to install it
        raise UnsupportedFormatError(
            "HEIC needs another decoder: pip install pillow-heif. Or save it as a TIFF"
        ) from error

    content = _read_complete_boxes(file)
    heif = pillow_heif.open_heif(io.BytesIO(content), convert_hdr_to_8bit=False)
    check_size(heif.size[0], heif.size[1], 4, name)
    if len(heif) > 1:
        raise make_multipage_error(name)
    image = ImageData(np.atleast_3d(np.array(heif)), name)
    info = dict(heif.info)
    orientation = pillow_heif.set_orientation(info)  # the decoder has applied it
    image = pillow.attach_metadata(image, _add_cicp_profile(info, content, image))
    return dataclasses.replace(image, metadata=orient_metadata(image.metadata, orientation or 1))


def _read_complete_boxes(file: BinaryIO) -> bytes:
    """Return the file's bytes, unless it ends inside a box. Decoders skip metadata that is cut off."""
    content, offset = file.read(), 0
    while offset + 8 <= len(content):
        size, box_type = struct.unpack_from(">I4s", content, offset)
        size = int.from_bytes(content[offset + 8 : offset + 16]) if size == 1 else size
        if size < 8:  # 0 extends to the end of the file
            break
        offset += size
        if offset > len(content) and box_type in _CONTENT_BOX_TYPES:  # other bytes may be a vendor's trailer
            raise TruncatedFileError
    return content


def _read_display_resolution(header: bytes) -> dict[Any, Any]:
    """Return the `dpi` of a JP2's display resolution box, if it has one. Pillow reads only the capture box."""
    if not (body := header.partition(_DISPLAY_RESOLUTION_HEADER)[2]):
        return {}
    y_numerator, y_denominator, x_numerator, x_denominator, y_exponent, x_exponent = struct.unpack_from(
        ">4H2b", body
    )
    if not (x_denominator and y_denominator):
        return {}
    per_metre = x_numerator / x_denominator * 10**x_exponent, y_numerator / y_denominator * 10**y_exponent
    return {"dpi": tuple(value * _METRES_PER_INCH for value in per_metre)}


def _find_box(content: bytes, prefix: bytes) -> bytes:
    """Return the rest of the first box whose type and content start with `prefix`."""
    offset = content.find(prefix)
    return (
        content[offset + len(prefix) : offset - 4 + int.from_bytes(content[offset - 4 : offset])]
        if offset >= 4
        else b""
    )


def _add_cicp_profile(info: dict[Any, Any], content: bytes, image: ImageData) -> dict[Any, Any]:
    if info.get("icc_profile") or not (code_points := _find_box(content, b"colrnclx")):
        return info
    primaries, transfer = struct.unpack_from(">HH", code_points)
    return info | {"icc_profile": profiles.from_code_points(primaries, transfer, image.colour_count)}
