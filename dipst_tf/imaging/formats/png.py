"""PNG. Its metadata is read chunk by chunk, since Pillow refuses a profile or a text of over 1 MB."""

import dataclasses
import io
import struct
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
from PIL import PngImagePlugin

from dipst_tf.imaging import photoshop, profiles
from dipst_tf.imaging.formats import pillow
from dipst_tf.imaging.image_data import ImageData, TruncatedFileError, UnsupportedFormatError, check_size
from dipst_tf.imaging.metadata import build_exif_block

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_HEADER_END_OFFSET = 33  # bytes
_COLOUR_CHUNKS = b"cICP", b"iCCP", b"sRGB", b"gAMA", b"cHRM"
_TEXT_CHUNKS = b"tEXt", b"zTXt", b"iTXt"
_XMP_KEYWORD = "XML:com.adobe.xmp"
_RAW_PROFILE_PREFIX = "Raw profile type "  # as ImageMagick and ExifTool write it
_MAX_METADATA_BYTES = 2**26


def read_png(file: BinaryIO, name: str) -> ImageData:
    colour_chunks, text, remaining_bytes = {}, {}, _MAX_METADATA_BYTES
    stripped_file = io.BytesIO(_SIGNATURE)
    stripped_file.seek(len(_SIGNATURE))
    for chunk_type, body in _read_chunks(file):
        if chunk_type == b"IHDR":
            check_size(int.from_bytes(body[:4]), int.from_bytes(body[4:8]), 3, name)
        if chunk_type in _COLOUR_CHUNKS:
            colour_chunks[chunk_type] = body
        elif chunk_type in _TEXT_CHUNKS:
            key, value = _decode_text_chunk(chunk_type, body, remaining_bytes)
            text[key], remaining_bytes = value, remaining_bytes - len(value)
        else:
            PngImagePlugin.putchunk(stripped_file, chunk_type, body)
    stripped_file.seek(0)
    image = PngImagePlugin.PngImageFile(stripped_file)
    pillow.check_header(image, name)
    if pillow.is_deep_colour(image):
        import imagecodecs

        image_data = ImageData(imagecodecs.png_decode(stripped_file.getvalue()), name)
        image.load()  # for the metadata that follows the pixels
    else:
        image_data = pillow.decode_pixels(image, name)

    raw = {
        key.removeprefix(_RAW_PROFILE_PREFIX).lower(): text.pop(key)
        for key in list(text)
        if key.startswith(_RAW_PROFILE_PREFIX)
    }
    blocks = {key: bytes.fromhex("".join(value.strip().split("\n")[2:])) for key, value in raw.items()}
    iptc = blocks.get("iptc") or blocks.get("8bim") or b""
    iptc = (photoshop.extract_iptc(iptc) or b"") if iptc.startswith(b"8BIM") else iptc
    has_icc_profile = b"iCCP" in colour_chunks and b"cICP" not in colour_chunks
    info: dict[Any, Any] = {"exif": blocks.get("exif") or blocks.get("app1")} | image.info
    info["xmp"] = text.pop(_XMP_KEYWORD, "").encode() or blocks.get("xmp")
    info["photoshop"] = {photoshop.IPTC_RESOURCE_ID: iptc} if iptc else {}
    info["icc_profile"] = (
        _decompress_bounded(colour_chunks[b"iCCP"].partition(b"\0")[2][1:], _MAX_METADATA_BYTES)
        if has_icc_profile
        else profiles.from_png_chunks(colour_chunks, image_data.colour_count)
    )
    image_data = dataclasses.replace(
        image_data, metadata=dataclasses.replace(image_data.metadata, png_colour_chunks=colour_chunks)
    )
    return pillow.attach_metadata(image_data, info, text)


def _read_chunks(file: BinaryIO) -> Iterator[tuple[bytes, bytes]]:
    file.seek(len(_SIGNATURE))
    while len(header := file.read(8)) == 8:
        length, chunk_type = struct.unpack(">I4s", header)
        body = file.read(length)
        if len(body) < length:
            raise TruncatedFileError
        if file.read(4) != zlib.crc32(body, zlib.crc32(chunk_type)).to_bytes(4) and chunk_type[:1].isupper():
            raise ValueError("a checksum is wrong")
        yield chunk_type, body
        if chunk_type == b"IEND":
            return
    raise TruncatedFileError  # the orientation may follow the pixels


def _decode_text_chunk(chunk_type: bytes, body: bytes, remaining_bytes: int) -> tuple[str, str]:
    key, _, rest = body.partition(b"\0")
    if chunk_type == b"iTXt":  # a flag, a method, a language and a translated key come first
        value = rest[2:].split(b"\0", 2)[-1]
        return key.decode("latin-1"), (_decompress_bounded(value, remaining_bytes) if rest[0] else value).decode(
            errors="replace"
        )
    return key.decode("latin-1"), (
        _decompress_bounded(rest[1:], remaining_bytes) if chunk_type == b"zTXt" else rest
    ).decode("latin-1")


def _decompress_bounded(compressed: bytes, remaining_bytes: int) -> bytes:
    if (
        remaining_bytes <= 0
        or len(data := zlib.decompressobj().decompress(compressed, remaining_bytes)) == remaining_bytes
    ):
        raise UnsupportedFormatError(
            f"its metadata is over the limit of {_MAX_METADATA_BYTES >> 20} MB. Save a copy without it"
        )
    return data


def write_png(image: ImageData, file: BinaryIO) -> None:
    import imagecodecs

    metadata, png_info = image.metadata, PngImagePlugin.PngInfo()
    profile = {b"iCCP": b"ICC Profile\0\0" + zlib.compress(metadata.icc)} if metadata.icc else {}
    for chunk_type, body in (metadata.png_colour_chunks or profile).items():
        png_info.add(chunk_type, body)
    if metadata.dpi:
        png_info.add(b"pHYs", struct.pack(">IIB", *(round(dpi / 0.0254) for dpi in metadata.dpi), 1))
    if exif := build_exif_block(dataclasses.replace(metadata, iptc=None)):
        png_info.add(b"eXIf", exif)
    for key, value in metadata.text.items():
        png_info.add_text(key, value)
    if metadata.iptc:
        block = photoshop.wrap_iptc(metadata.iptc)
        png_info.add_text(
            f"{_RAW_PROFILE_PREFIX}iptc", f"\nIPTC profile\n{len(block):8}\n" + block.hex("\n", -36) + "\n"
        )
    if metadata.xmp:
        png_info.add_itxt(_XMP_KEYWORD, metadata.xmp.rstrip(b"\0"))
    encoded = memoryview(imagecodecs.png_encode(np.ascontiguousarray(image.array), level=4))
    file.write(encoded[:_HEADER_END_OFFSET])
    for chunk_type, body, _ in png_info.chunks:
        PngImagePlugin.putchunk(file, chunk_type, body)
    file.write(encoded[_HEADER_END_OFFSET:])
