"""Photoshop's PSD and PSB, of which only the flattened image is read."""

import logging
import warnings
from typing import Any, BinaryIO

import numpy as np

from dipst_tf.imaging.formats import pillow
from dipst_tf.imaging.image_data import (
    ALPHA,
    UNSPECIFIED,
    ImageData,
    TruncatedFileError,
    UnsupportedFormatError,
    check_size,
)
from dipst_tf.imaging.lab import convert_lab_image
from dipst_tf.imaging.photoshop import IPTC_RESOURCE_ID
from dipst_tf.imaging.pixels import get_full_scale

_COLOUR_COUNTS = {"GRAYSCALE": 1, "RGB": 3, "CMYK": 4, "LAB": 3}
_FIXED_POINT_SCALE = 2**16

logging.getLogger("psd_tools").addHandler(logging.NullHandler())  # its failures reach users as one error


def read_psd(file: BinaryIO, name: str) -> ImageData:
    from psd_tools.constants import Resource
    from psd_tools.psd import PSD, header

    layout = header.FileHeader.read(file)
    check_size(layout.width, layout.height, layout.channels, name)
    mode = layout.color_mode.name
    if mode not in _COLOUR_COUNTS or layout.depth not in (8, 16):
        raise UnsupportedFormatError(f"it is a PSD in mode {mode} of {layout.depth} bits. Save it as a TIFF")
    file.seek(0)
    document = PSD.read(file)
    resources = document.image_resources
    if (version := resources.get_data(Resource.VERSION_INFO)) and not version.has_composite:
        raise UnsupportedFormatError(
            "it holds no flattened image. Save it with Maximize Compatibility, or as a TIFF"
        )

    stored_dtype = np.dtype(f">u{layout.depth // 8}")
    samples = np.frombuffer(_decompress_composite(document), stored_dtype)
    planes = samples.reshape(layout.channels, layout.height, layout.width)
    pixels = np.moveaxis(planes, 0, -1).astype(stored_dtype.newbyteorder("="), order="C")
    colour_count = _COLOUR_COUNTS[mode]
    extras = [UNSPECIFIED] * (layout.channels - colour_count)
    if extras and _has_transparency(document):
        extras[0] = ALPHA
        if mode != "LAB":
            _remove_white_matte(pixels, colour_count)
    if mode == "CMYK":  # Photoshop stores ink inverted
        np.invert(pixels[..., :4], out=pixels[..., :4])

    info = {
        "icc_profile": resources.get_data(Resource.ICC_PROFILE),
        "exif": resources.get_data(Resource.EXIF_DATA_1),
        "xmp": resources.get_data(Resource.XMP_METADATA),
        "photoshop": {IPTC_RESOURCE_ID: resources.get_data(Resource.IPTC_NAA)},
    }
    if resolution := resources.get_data(Resource.RESOLUTION_INFO):
        info["dpi"] = resolution.horizontal / _FIXED_POINT_SCALE, resolution.vertical / _FIXED_POINT_SCALE
    image = pillow.attach_metadata(ImageData(pixels, name, declared_extras=tuple(extras)), info)
    return convert_lab_image(image, is_signed=False) if mode == "LAB" else image


def _decompress_composite(document: Any) -> bytes:
    """Return the flattened image's planes. psd-tools alone would replace missing data with black."""
    from psd_tools.compression import PSDDecompressionWarning
    from psd_tools.constants import Compression

    layout, composite = document.header, document.image_data
    if composite.compression == Compression.RLE:  # the data starts with the length of each row
        length_dtype = np.dtype(">u2" if layout.version == 1 else ">u4")
        row_count = layout.channels * layout.height
        data_size = len(composite.data) - row_count * length_dtype.itemsize
        if data_size < 0 or data_size < np.frombuffer(composite.data, length_dtype, row_count).sum(dtype=np.int64):
            raise TruncatedFileError
    try:
        with warnings.catch_warnings(action="error", category=PSDDecompressionWarning):
            return composite.get_data(layout, split=False)
    except PSDDecompressionWarning as warning:
        raise ValueError("the flattened image cannot be decompressed") from warning


def _has_transparency(document: Any) -> bool:
    """Return whether the first extra channel is the flattened image's alpha, and not a saved selection."""
    from psd_tools.constants import Tag

    section = document.layer_and_mask_information
    blocks = section.tagged_blocks or {}
    layer_info = blocks[Tag.LAYER_16].data if Tag.LAYER_16 in blocks else section.layer_info
    has_marker = any(tag in blocks for tag in (Tag.SAVING_MERGED_TRANSPARENCY, Tag.SAVING_MERGED_TRANSPARENCY16))
    return has_marker or (layer_info is not None and layer_info.layer_count < 0)


def _remove_white_matte(pixels: np.ndarray, colour_count: int) -> None:
    """Recover in place the colours of `pixels` (H, W, C), which are stored as composited over white."""
    full_scale = get_full_scale(pixels)
    alpha = pixels[..., colour_count]
    translucent_mask = (alpha > 0) & (alpha < full_scale)
    opacity = alpha[translucent_mask][:, None] / full_scale
    colours = full_scale - (full_scale - pixels[translucent_mask, :colour_count]) / opacity
    pixels[translucent_mask, :colour_count] = np.rint(colours.clip(0, full_scale))
