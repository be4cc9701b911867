"""The physical size of a scan's pixels."""

import re
from typing import Literal, NamedTuple, Self

from dipst_tf.core.errors import InputError, make_value_error
from dipst_tf.core.messages import Option
from dipst_tf.imaging.exif import Tag
from dipst_tf.imaging.image_data import ImageData

MM_PER_INCH = 25.4
_PLACEHOLDER_DPIS = 72, 96  # what programs write when they do not know
_MIN_DPI = 2
_DEFAULT_MIN_AREA = 16  # pixels
_NUMBER_PATTERN = r"(\d+\.?\d*|\.\d+) *"
_SCANNER_DPI_STEP = 50
_CAMERA_TAGS = Tag.FocalLength, Tag.FNumber, Tag.ExposureTime


class Resolution(NamedTuple):
    """Pixels to an inch of the painting."""

    x: float
    y: float
    source: Literal["given", "file"]

    def __str__(self) -> str:
        dpi = " x ".join(dict.fromkeys(f"{round(value, 1):g}" for value in (self.x, self.y)))
        return f"{dpi} dpi, " + ("as given" if self.source == "given" else "as the scan's file states")


def resolve_dpi(image: ImageData, given_dpi: float | None) -> Resolution | None:
    """Return the resolution on the painting, or None if the file has only a placeholder or a print setting."""
    if given_dpi:
        return Resolution(given_dpi, given_dpi, "given")
    dpi = image.metadata.dpi
    if not dpi or min(dpi) < _MIN_DPI or round(dpi[0]) in _PLACEHOLDER_DPIS:
        return None
    # A camera does not know the painting's size. Its JPEG often loses the EXIF tags and keeps the print setting.
    exif_tags = image.metadata.tags.nested.get(Tag.ExifOffset, {})
    is_photograph = any(tag in exif_tags for tag in _CAMERA_TAGS)
    if is_photograph or (image.metadata.is_jpeg and round(dpi[0]) % _SCANNER_DPI_STEP):
        return None
    return Resolution(*dpi, "file")


class AreaLimit(NamedTuple):
    """The value of `min_area`."""

    amount: float
    is_metric: bool = False
    """Whether `amount` is in square millimetres, and not in pixels."""

    @classmethod
    def parse(cls, value: object) -> Self:
        """Parse a number of pixels, or text such as "0.5mm2". None gives the default."""
        if value is None:
            return cls(_DEFAULT_MIN_AREA)
        match = re.fullmatch(_NUMBER_PATTERN + "(px|mm2|mm²)?", str(value).strip())
        if not match:
            raise make_value_error("min_area", value, "it is a number of pixels, or an area such as 0.5mm2")
        return cls(float(match[1]), match[2] in ("mm2", "mm²"))

    def __str__(self) -> str:
        return f"{self.amount:g} {'mm²' if self.is_metric else 'px'}"

    def to_pixels(self, resolution: Resolution | None) -> float:
        if not self.is_metric:
            return self.amount
        resolution = _require_resolution(resolution, "min_area", self)
        return round(self.amount * resolution.x * resolution.y / MM_PER_INCH**2, 6)


class Length(NamedTuple):
    """The value of an option that is in pixels or millimetres."""

    option: str
    amount: float
    is_metric: bool

    @classmethod
    def parse(cls, option: str, value: object) -> Self:
        """Parse a positive number of pixels, or text such as "0.5mm"."""
        match = re.fullmatch(_NUMBER_PATTERN + "(px|mm)?", str(value).strip())
        if not match or not float(match[1]):
            raise make_value_error(option, value, "it is a number of pixels above 0, or a length such as 0.5mm")
        return cls(option, float(match[1]), match[2] == "mm")

    def __str__(self) -> str:
        return f"{self.amount:g} {'mm' if self.is_metric else 'px'}"

    def to_pixels(self, resolution: Resolution | None) -> float:
        if not self.is_metric:
            return self.amount
        return self.amount * _require_resolution(resolution, self.option, self).x / MM_PER_INCH


def _require_resolution(resolution: Resolution | None, option: str, value: object) -> Resolution:
    if not resolution:
        raise InputError(
            Option(option),
            f" is {value}, but the scan states no true resolution.",
            hint=("Give it with ", Option("dpi"), "."),
            code="resolution_unknown",
            value=str(value),
        )
    return resolution
