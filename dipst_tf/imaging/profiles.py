"""ICC profiles for the colour spaces that files describe by numbers. Any format can carry a profile."""

import struct
from collections.abc import Mapping, Sequence

import numpy as np

from dipst_tf.imaging.exif import Tag, Tags
from dipst_tf.imaging.image_data import UnsupportedFormatError

_D65 = 0.3127, 0.329
_SRGB = (*_D65, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06)
"""The x and y of white, red, green and blue."""
_P3 = 0.68, 0.32, 0.265, 0.69, 0.15, 0.06
_ROMM = 0.3457, 0.3585, 0.7347, 0.2653, 0.1596, 0.8404, 0.0366, 0.0001
ROMM_GAMMA = 1.8
_SAMPLE_POINTS = np.linspace(0, 1, 1024)
_SRGB_CURVE = np.where(_SAMPLE_POINTS < 0.04045, _SAMPLE_POINTS / 12.92, ((_SAMPLE_POINTS + 0.055) / 1.055) ** 2.4)
_VIDEO_CURVE = np.where(
    _SAMPLE_POINTS < 0.081, _SAMPLE_POINTS / 4.5, ((_SAMPLE_POINTS + 0.099) / 1.099) ** (1 / 0.45)
)
# By the code points of ITU-T H.273, where 2 is unspecified.
_PRIMARIES = {
    1: _SRGB,
    2: _SRGB,
    5: (*_D65, 0.64, 0.33, 0.29, 0.6, 0.15, 0.06),
    6: (*_D65, 0.63, 0.34, 0.31, 0.595, 0.155, 0.07),
    9: (*_D65, 0.708, 0.292, 0.17, 0.797, 0.131, 0.046),
    11: (0.314, 0.351, *_P3),
    12: (*_D65, *_P3),
}
_CURVES = {2: _SRGB_CURVE, 13: _SRGB_CURVE, 4: _SAMPLE_POINTS**2.2, 5: _SAMPLE_POINTS**2.8, 8: _SAMPLE_POINTS}
_CURVES |= dict.fromkeys((1, 6, 14, 15), _VIDEO_CURVE)


def from_code_points(primaries: int, transfer: int, colour_count: int) -> bytes | None:
    """Build a profile from CICP code points. Like the other builders, return None for sRGB."""
    if primaries not in _PRIMARIES or transfer not in _CURVES:
        raise UnsupportedFormatError(
            f"it is HDR or in a rare colour space (CICP {primaries}/{transfer}). Use a copy with an ICC profile"
        )
    return _build_profile(_PRIMARIES[primaries], _CURVES[transfer], colour_count)


def build_romm_profile() -> bytes | None:
    return _build_profile(_ROMM, _SAMPLE_POINTS**ROMM_GAMMA, 3)


def from_png_chunks(chunks: Mapping[bytes, bytes], colour_count: int) -> bytes | None:
    if b"cICP" in chunks:
        return from_code_points(chunks[b"cICP"][0], chunks[b"cICP"][1], colour_count)
    if b"sRGB" in chunks:
        return None
    gamma = 1e5 / (int.from_bytes(chunks.get(b"gAMA", b"")) or 45455)
    chromaticities = np.divide(struct.unpack(">8I", chunks[b"cHRM"]), 1e5).tolist() if b"cHRM" in chunks else _SRGB
    curve = _SRGB_CURVE if abs(gamma - 2.2) < 0.01 else _SAMPLE_POINTS**gamma
    return _build_profile(chromaticities, curve, colour_count)  # 2.2 stands for sRGB


def from_tags(tags: Tags, colour_count: int) -> bytes | None:
    def get_numbers(code: int) -> list[float]:
        return tags.main[code].numbers if code in tags.main else []

    chromaticities = (
        *(get_numbers(Tag.WhitePoint) or _D65),
        *(get_numbers(Tag.PrimaryChromaticities) or _SRGB[2:]),
    )
    curve = _SRGB_CURVE
    if table := get_numbers(Tag.TransferFunction):
        table = table[: len(table) // 3] if len(table) % 3 == 0 else table  # one for each channel, or one for all
        curve = np.interp(_SAMPLE_POINTS, np.linspace(0, 1, len(table)), np.divide(table, 65535))
    elif gamma := tags.nested.get(Tag.ExifOffset, {}).get(Tag.Gamma):
        curve = _SAMPLE_POINTS ** gamma.numbers[0] if gamma.numbers[0] else curve
    return _build_profile(chromaticities, curve, colour_count)


def _build_profile(chromaticities: Sequence[float], curve: np.ndarray, colour_count: int) -> bytes | None:
    """Build an ICC profile from eight `chromaticities` and a sampled transfer `curve` on [0, 1]."""
    if len(chromaticities) != len(_SRGB) or not all(
        chromaticities[1::2]
    ):  # invalid chromaticities, which viewers also ignore
        chromaticities = _SRGB
    if colour_count == 4 or (curve is _SRGB_CURVE and np.allclose(chromaticities, _SRGB, atol=1e-3)):
        return None
    import imagecodecs

    white, *primaries = np.insert(np.reshape(chromaticities, (4, 2)), 2, 1, axis=1)
    profile = imagecodecs.cms_profile(
        "rgb" if colour_count == 3 else "gray",
        whitepoint=white.tolist(),
        primaries=np.ravel(primaries).tolist() if colour_count == 3 else None,
        transferfunction=np.rint(curve * 65535).astype(np.uint16),
    )
    return (
        profile[:24] + struct.pack(">6H", 2000, 1, 1, 0, 0, 0) + profile[36:]
    )  # a fixed date, so that the output is reproducible
