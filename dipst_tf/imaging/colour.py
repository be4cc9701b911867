"""Converts between a file's stored values and the float RGB that the methods use.

The methods keep the file's primaries and only match its transfer curve to that of sRGB. So no colour is clipped to
a smaller gamut, and a fill gets no colour cast.
"""

import dataclasses
import io
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy
from PIL import Image, ImageCms, ImageColor

from dipst_tf.core.errors import make_value_error
from dipst_tf.imaging.exif import Tag
from dipst_tf.imaging.image_data import ImageData
from dipst_tf.imaging.pixels import get_full_scale, to_uint8

_SENSOR_BITS = (10, 12, 14, 16)
_MAX_NORMALIZED_VALUE = 16  # larger floats are sensor counts, not fractions of white
_BLACK_INK_OPACITY = 0.9  # under 1, so that the other inks can be recovered under full black
_MAX_INK_SAMPLE_COUNT = 20_000
_INK_NEIGHBOUR_COUNT = 8
_PIL_MODES = {1: "L", 3: "RGB", 4: "CMYK"}  # by the number of colour channels


class Encoding(NamedTuple):
    """How a file's stored values map to float RGB."""

    colour_count: int
    white_level: float
    """The value of full scale: 4,095 for 12-bit data in a 16-bit file."""
    exponent: float = 1
    """Makes the values perceptually uniform: about 1 / 2.2 for a linear profile."""
    is_neutral: bool = False
    """RGB that holds only greys, as infrared is often saved. Its fill stays grey."""
    premultiplied_by: int | None = None

    def normalize_channels(self, pixels: np.ndarray) -> np.ndarray:
        """Return the colour channels of `pixels` (..., C) as float32 fractions of white, without premultiplied
        alpha.
        """
        values = pixels[..., : self.colour_count].astype(np.float32) / np.float32(self.white_level)
        if self.premultiplied_by is not None:
            opacity = pixels[..., self.premultiplied_by, None].astype(np.float32) / np.float32(
                get_full_scale(pixels)
            )
            values = np.minimum(values / np.maximum(opacity, np.float32(1e-6)), 1)
        return np.maximum(values, 0) if pixels.dtype.kind == "f" else values

    def to_rgb(self, pixels: np.ndarray) -> np.ndarray:
        """Convert stored `pixels` (..., C) to float32 RGB (..., 3) on [0, 1]."""
        values = self.normalize_channels(pixels)
        if self.colour_count == 4:
            return (1 - values[..., :3]) * (1 - _BLACK_INK_OPACITY * values[..., 3:])
        if self.exponent != 1:
            values = values ** np.float32(self.exponent)
        return values if self.colour_count == 3 else values.repeat(3, axis=-1)

    def from_rgb(self, rgb: np.ndarray, intact_pixels: np.ndarray) -> np.ndarray:
        """Convert float `rgb` (N, 3) to unrounded stored values.

        CMYK copies its black from the nearest `intact_pixels` (M, C).
        """
        rgb = rgb.clip(0, 1)
        if self.colour_count == 4:
            samples = intact_pixels[:: len(intact_pixels) // _MAX_INK_SAMPLE_COUNT + 1]
            ranks = range(1, min(_INK_NEIGHBOUR_COUNT, len(samples)) + 1)
            nearest = scipy.spatial.KDTree(self.to_rgb(samples)).query(rgb, ranks, workers=-1)[1]
            black = np.minimum(
                samples[nearest, 3].mean(axis=1) / self.white_level, (1 - rgb.max(axis=1)) / _BLACK_INK_OPACITY
            )
            inks = np.column_stack([1 - rgb / (1 - _BLACK_INK_OPACITY * black[:, None]), black])
            return inks.clip(0, 1) * self.white_level
        values = rgb.mean(axis=1, keepdims=True) if self.colour_count == 1 or self.is_neutral else rgb
        return (values if self.exponent == 1 else values ** (1 / self.exponent)) * self.white_level


def get_default_encoding(pixels: np.ndarray) -> Encoding:
    """Return the encoding of grey or RGB `pixels` (H, W, C) at the full scale of their dtype."""
    return Encoding(3 if pixels.shape[2] >= 3 else 1, get_full_scale(pixels))


def to_rgb(pixels: np.ndarray) -> np.ndarray:
    """Convert grey or RGB `pixels` (H, W, C) at their dtype's full scale to float32 RGB on [0, 1]."""
    return get_default_encoding(pixels).to_rgb(pixels)


def detect_encoding(image: ImageData, ignored_mask: np.ndarray | None = None) -> Encoding:
    """Infer the encoding from the profile and the values, except where the (H, W) `ignored_mask` is True."""
    return Encoding(
        image.colour_count,
        _detect_white_level(image, ignored_mask),
        _measure_exponent(image),
        _is_neutral(image, ignored_mask),
        image.premultiplied_by,
    )


def _iterate_rows(image: ImageData, ignored_mask: np.ndarray | None) -> Iterator[np.ndarray]:
    """Yield each row's colours (N, C) outside `ignored_mask`.

    The first rows of a huge scan usually decide a test.
    """
    for row, pixels in enumerate(image.pixels[..., : image.colour_count]):
        yield pixels if ignored_mask is None else pixels[~ignored_mask[row]]


def _is_neutral(image: ImageData, ignored_mask: np.ndarray | None) -> bool:
    """Return whether the image is RGB with equal channels, except where `ignored_mask` (H, W) is True."""
    return image.colour_count == 3 and all((row == row[:, :1]).all() for row in _iterate_rows(image, ignored_mask))


def _detect_white_level(image: ImageData, ignored_mask: np.ndarray | None) -> float:
    """Return the smallest full scale that holds the values outside `ignored_mask` (H, W)."""
    if image.has_stored_floats:
        max_value = max(
            float(row.max(initial=0, where=np.isfinite(row))) for row in _iterate_rows(image, ignored_mask)
        )
        white_levels = [2**bits - 1 for bits in (8, *_SENSOR_BITS) if _MAX_NORMALIZED_VALUE < max_value < 2**bits]
        return white_levels[0] if white_levels else max(max_value, 1)
    if image.pixels.dtype != np.uint16 or image.colour_count == 4:
        return get_full_scale(image.pixels)
    max_value = 0
    for row in _iterate_rows(image, ignored_mask):
        max_value = max(max_value, row.max(initial=0))
        if max_value >= 2 ** _SENSOR_BITS[-2]:
            break
    return next(2**bits - 1 for bits in _SENSOR_BITS if max_value < 2**bits)


def apply_declared_white_level(encoding: Encoding, image: ImageData) -> Encoding:
    """Return `encoding` with the file's declared white level.

    The values cannot tell a dark scan from one of fewer bits.
    """
    if image.has_stored_floats:
        return encoding._replace(
            white_level=encoding.white_level if encoding.white_level > _MAX_NORMALIZED_VALUE else 1
        )
    declared_level = image.metadata.tags.get_number(Tag.MaxSampleValue) or 0
    has_fewer_bits = (
        declared_level in [2**bits - 1 for bits in _SENSOR_BITS] and encoding.white_level <= declared_level
    )
    return encoding._replace(
        white_level=declared_level
        if has_fewer_bits and encoding.white_level > 255
        else get_full_scale(image.pixels)
    )


def _measure_exponent(image: ImageData) -> float:
    if image.colour_count == 4 or not (profile := _load_profile(image)):
        return 1
    grey = Image.new(_PIL_MODES[image.colour_count], (1, 1), (64,) * image.colour_count)
    srgb_value = np.array(_apply_profile(grey, profile)).mean()
    exponent = math.log(np.clip(srgb_value, 16, 200) / 255) / math.log(64 / 255)
    return 1 if abs(exponent - 1) < 0.1 else exponent


def _load_profile(image: ImageData) -> ImageCms.ImageCmsProfile | None:
    """Return the ICC profile, or None if it is absent, corrupt or for other channels, as viewers do."""
    try:
        profile = ImageCms.ImageCmsProfile(io.BytesIO(image.metadata.icc or b""))
        _apply_profile(Image.new(_PIL_MODES[image.colour_count], (1, 1)), profile)
    except (OSError, ImageCms.PyCMSError):
        return None
    return profile


def render_for_display(image: ImageData, encoding: Encoding | None = None) -> Image.Image:
    """Return `image` in 8-bit sRGB, as a colour-managed viewer shows it."""
    return convert_to_srgb(image, apply_declared_white_level(encoding or detect_encoding(image), image))


def convert_to_srgb(image: ImageData, encoding: Encoding | None = None) -> Image.Image:
    """Return `image` in 8-bit sRGB. Unlike `render_for_display`, it scales 12-bit data to full brightness."""
    encoding = encoding or detect_encoding(image)
    profile = _load_profile(image)
    if not profile and image.pixels.dtype == np.uint8 and encoding == Encoding(3, 255):
        return Image.fromarray(image.pixels[..., :3])
    if not profile:
        return Image.fromarray(np.stack([to_uint8(encoding.to_rgb(row)) for row in image.pixels]))
    values = np.stack([to_uint8(encoding.normalize_channels(row)) for row in image.pixels])
    return _apply_profile(
        Image.frombytes(_PIL_MODES[image.colour_count], values.shape[1::-1], values.tobytes()), profile
    )


def render_values_for_display(values: np.ndarray, image: ImageData, encoding: Encoding) -> np.ndarray:
    """Convert stored `values` (N, C) of `image` to uint8 sRGB (N, 3)."""
    return np.array(render_for_display(dataclasses.replace(image, pixels=np.nan_to_num(values)[None]), encoding))[
        0
    ]


def _apply_profile(image: Image.Image, profile: ImageCms.ImageCmsProfile) -> Image.Image:
    return ImageCms.buildTransform(profile, ImageCms.createProfile("sRGB"), image.mode, "RGB").apply(image)


def parse_colour(option: str, text: str) -> tuple[int, ...]:
    """Return the 8-bit sRGB values of an opaque CSS colour, or raise an InputError that names `option`."""
    try:
        red, green, blue = ImageColor.getrgb(text.strip())  # type: ignore[misc]
    except ValueError as error:
        raise make_value_error(option, text, "it is an opaque colour, such as '#c8bca8' or tan") from error
    return min(red, 255), min(green, 255), min(blue, 255)


def convert_to_painting_space(style: ImageData, painting: ImageData) -> np.ndarray:
    """Return `style` as float RGB (H, W, 3) in the painting's primaries, so that it causes no colour cast."""
    target = _load_profile(painting) if painting.colour_count == 3 else None
    if (style.colour_count, style.metadata.icc) == (painting.colour_count, painting.metadata.icc) or not (
        target or _load_profile(style)
    ):
        return detect_encoding(style).to_rgb(style.pixels)
    image = convert_to_srgb(style)
    if target and target.profile.is_intent_supported(ImageCms.Intent.PERCEPTUAL, ImageCms.Direction.OUTPUT):
        ImageCms.profileToProfile(image, ImageCms.createProfile("sRGB"), target, inPlace=True)
        return Encoding(3, 255, _measure_exponent(painting)).to_rgb(np.array(image))
    return Encoding(3, 255).to_rgb(np.array(image))
