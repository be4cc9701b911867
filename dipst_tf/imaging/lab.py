"""Converts CIELab files to 16-bit ROMM (ProPhoto) RGB, whose gamut holds every colour of a painting."""

import dataclasses

import numpy as np

from dipst_tf.imaging.image_data import ImageData
from dipst_tf.imaging.pixels import get_full_scale, quantize_values
from dipst_tf.imaging.profiles import ROMM_GAMMA, build_romm_profile

_D50_XYZ = np.array([0.9642, 1, 0.8249], np.float32)
_XYZ_TO_ROMM = np.array([[1.3460, -0.2556, -0.0511], [-0.5446, 1.5082, 0.0205], [0, 0, 1.2123]], np.float32)
"""ISO 22028-2."""
_LINEAR_LIMIT = 6 / 29  # under it, CIELab's cube root is a straight line


def convert_lab_image(image: ImageData, *, is_signed: bool, white_level: int | None = None) -> ImageData:
    """Convert `image`, whose first three channels of uint8 or uint16 are L*, a* and b* under D50.

    If `is_signed`, a* and b* are in two's complement. Otherwise half of full scale stands for 0.
    `white_level` is the stored value of L* = 100, by default full scale.
    """
    full_scale = get_full_scale(image.pixels)
    half_scale = (full_scale + 1) // 2
    pixels = np.empty(image.pixels.shape, np.uint16)
    pixels[..., 3:] = image.pixels[..., 3:] * np.uint16(65535 // full_scale)
    for row, stored in zip(pixels, image.pixels, strict=True):
        lightness = stored[:, 0] * np.float32(100 / (white_level or full_scale))
        offset_chroma = stored[:, 1:3] ^ half_scale if is_signed else stored[:, 1:3]
        a, b = offset_chroma.T * np.float32(128 / half_scale) - 128
        roots = (lightness[:, None] + 16) / 116 + np.column_stack([a / 500, np.zeros_like(a), -b / 200])
        xyz = _D50_XYZ * np.where(roots > _LINEAR_LIMIT, roots**3, 3 * _LINEAR_LIMIT**2 * (roots - 4 / 29))
        row[:, :3] = quantize_values((xyz @ _XYZ_TO_ROMM.T).clip(0, 1) ** (1 / ROMM_GAMMA), np.uint16)
    metadata = dataclasses.replace(image.metadata, icc=build_romm_profile())
    return dataclasses.replace(image, pixels=pixels, metadata=metadata)
