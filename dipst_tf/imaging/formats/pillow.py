"""JPEG, WebP, BMP, GIF and PIL images."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, BinaryIO

import numpy as np
from PIL import BmpImagePlugin, GifImagePlugin, Image, JpegImagePlugin, WebPImagePlugin

from dipst_tf.core.errors import InputError
from dipst_tf.imaging import photoshop, profiles
from dipst_tf.imaging.exif import Tag, decode_exif
from dipst_tf.imaging.image_data import ImageData, Metadata, check_size, make_multipage_error
from dipst_tf.imaging.metadata import (
    build_exif_block,
    get_orientation,
    get_resolution,
    orient_image,
    select_descriptive_tags,
)

# Called directly, since Image.open refuses 179 megapixels unless its guard is lifted for the whole process.
OPENERS = {
    rb"\xff\xd8\xff": JpegImagePlugin.JpegImageFile,
    rb"GIF8": GifImagePlugin.GifImageFile,
    rb"BM": BmpImagePlugin.BmpImageFile,
    rb"RIFF....WEBP": WebPImagePlugin.WebPImageFile,
}


def read_with_opener(opener: Callable[[BinaryIO], Image.Image], file: BinaryIO, name: str) -> ImageData:
    return from_image(opener(file), name)


def from_image(image: Image.Image, name: str) -> ImageData:
    check_header(image, name)
    if is_deep_colour(image):
        raise InputError(f"PIL would cut the {name} to 8 bits. Give its path instead.", code="format_lossy")
    image_data = decode_pixels(image, name)
    exif = image.info.get("exif") or image.getexif().tobytes()
    text = {key: value for key, value in getattr(image, "text", {}).items() if key != "XML:com.adobe.xmp"}
    return attach_metadata(image_data, image.info | {"exif": exif}, text)


def check_header(image: Image.Image, name: str) -> None:
    """Refuse an image that is too large or has several frames, before it is decoded."""
    check_size(*image.size, len(image.getbands()), name)
    if getattr(image, "n_frames", 1) > 1 and image.format != "MPO":  # a phone's JPEG carries previews as frames
        raise make_multipage_error(name)


def is_deep_colour(image: Image.Image) -> bool:
    """Return whether the header declares 16-bit colour, which Pillow would decode as 8-bit."""
    if image.mode[0] in "IF":
        return False
    if hasattr(image, "tag_v2"):
        return max(image.tag_v2.get(Tag.BitsPerSample, (1,))) > 8
    return image.format == "PNG" and any(";16" in str(tile.args) for tile in getattr(image, "tile", ()))


def decode_pixels(image: Image.Image, name: str) -> ImageData:
    """Decode `image` to grey, RGB or CMYK with any alpha. The only metadata kept is the palette."""
    if image.mode[0] in "IF":
        pixels = np.array(image).astype({"I": np.int32, "F": np.float32}.get(image.mode, np.uint16))
        if pixels.dtype == np.uint16 and "transparency" in image.info:  # one grey value stands for transparent
            pixels = np.dstack([pixels, (pixels != image.info["transparency"]) * np.uint16(65535)])
    elif image.mode in ("1", "L", "LA", "P", "PA", "RGB", "RGBA", "YCbCr", "CMYK"):
        mode = {"1": "L", "L": "L", "LA": "L", "CMYK": "CMYK"}.get(image.mode, "RGB")
        mode += "A" if image.has_transparency_data else ""
        pixels = np.array(image if mode == image.mode else image.convert(mode))
    else:
        raise InputError(
            f"The {name} is in colour mode {image.mode}. Use a grey, RGB or CMYK copy.",
            code="colour_mode_unsupported",
            value=image.mode,
        )
    palette = np.reshape(image.getpalette() or (), (-1, 3)) if image.mode in ("P", "PA") else None
    return ImageData(np.atleast_3d(pixels), name, Metadata(palette=palette), () if image.mode == "CMYK" else None)


def attach_metadata(image: ImageData, info: Mapping[Any, Any], text: Mapping[str, str] | None = None) -> ImageData:
    """Add the metadata that `info` holds under Pillow's keys, and apply its orientation."""
    tags, text = decode_exif(info.get("exif") or b""), dict(text or {})
    if isinstance(info.get("comment"), bytes):
        text["Comment"] = info["comment"].rstrip(b"\0").decode(errors="replace")
    iptc = tags.main[Tag.IPTCNAA].data if Tag.IPTCNAA in tags.main else None
    # Pillow reports 1 for a TIFF that states no resolution.
    dpi = (float(info["dpi"][0]), float(info["dpi"][1])) if info.get("dpi", (1,))[0] > 1 else get_resolution(tags)
    metadata = dataclasses.replace(
        image.metadata,
        icc=info.get("icc_profile") or profiles.from_tags(tags, image.colour_count),
        dpi=dpi,
        is_jpeg="jfif" in info or "adobe" in info,
        tags=select_descriptive_tags(tags),
        xmp=info.get("xmp") or None,
        iptc=info.get("photoshop", {}).get(photoshop.IPTC_RESOURCE_ID, iptc),
        text=text,
    )
    return orient_image(dataclasses.replace(image, metadata=metadata), get_orientation(tags, metadata.xmp))


def write_webp(image: ImageData, file: BinaryIO) -> None:
    metadata = image.metadata
    options = {"icc_profile": metadata.icc, "exif": build_exif_block(metadata), "xmp": metadata.xmp or b""}
    image.to_image().save(file, "WEBP", lossless=True, exact=True, quality=30, **options)
