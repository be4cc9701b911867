"""An image in memory, with the metadata of its file."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image

from dipst_tf.core.errors import InputError
from dipst_tf.core.messages import MessagePart
from dipst_tf.imaging.exif import Tags
from dipst_tf.imaging.pixels import to_uint8

MAX_PIXEL_COUNT = 600_000_000
MAX_CHANNEL_COUNT = 8
UNSPECIFIED = 0  # this and the next two are TIFF's codes for a channel after the colours
PREMULTIPLIED = 1
ALPHA = 2


@dataclass(frozen=True)
class Metadata:
    icc: bytes | None = None
    """The embedded profile, or one built from the file's other colour space tags."""
    dpi: tuple[float, float] | None = None
    tags: Tags = field(default_factory=lambda: Tags({}, {}))
    """Descriptive TIFF and EXIF tags."""
    xmp: bytes | None = None
    iptc: bytes | None = None
    photoshop: bytes | None = None
    """Its image resources, without those that show the image."""
    text: dict[str, str] = field(default_factory=dict)
    """A PNG's text chunks, or a JPEG's comment."""
    png_colour_chunks: dict[bytes, bytes] = field(default_factory=dict)
    """A PNG's chunks that define its colour space, which another PNG gets in place of `icc`."""
    compression: int | None = None
    """A TIFF's compression code."""
    is_jpeg: bool = False
    palette: np.ndarray | None = None
    """The RGB that each stored index stood for."""
    is_min_white: bool = False
    """Whether the file stores white as 0, so that the pixels are its stored values inverted."""
    applied_orientation: int = 1
    """The EXIF orientation that was applied to the stored pixels."""


@dataclass(frozen=True)
class ImageData:
    pixels: np.ndarray
    """(H, W, C), with the orientation applied: grey, RGB or CMYK, then any extra channels."""
    name: str
    """The image's name in messages."""
    metadata: Metadata = field(default_factory=Metadata)
    declared_extras: tuple[int, ...] | None = None
    """The codes of the extra channels, if the file declares them. Otherwise a second or fourth is alpha."""
    parameter: str | None = None
    """The parameter that the image was given as."""
    path: Path | None = None

    @property
    def extras(self) -> tuple[int, ...]:
        if self.declared_extras is not None:
            return self.declared_extras
        return () if self.pixels.shape[2] % 2 else (ALPHA,)

    @property
    def colour_count(self) -> int:
        return self.pixels.shape[2] - len(self.extras)

    @property
    def has_stored_floats(self) -> bool:
        """A TIFF's floats may have any range. An array's lie from 0 to 1."""
        return self.pixels.dtype.kind == "f" and self.metadata.compression is not None

    @property
    def premultiplied_by(self) -> int | None:
        """The channel of an alpha by which the stored colours are multiplied."""
        return self.colour_count + self.extras.index(PREMULTIPLIED) if PREMULTIPLIED in self.extras else None

    @property
    def alpha(self) -> np.ndarray | None:
        """A view of the alpha channel."""
        channel_indices = [
            index for index, code in enumerate(self.extras, self.colour_count) if code != UNSPECIFIED
        ]
        return self.pixels[..., channel_indices[0]] if channel_indices else None

    @property
    def array(self) -> np.ndarray:
        """The pixels as other libraries take them: (H, W) if there is one channel."""
        return self.pixels[..., 0] if self.pixels.shape[2] == 1 else self.pixels

    @property
    def size(self) -> str:
        return f"{self.pixels.shape[1]}x{self.pixels.shape[0]}"

    def make_error(self, *cause: MessagePart, code: str, hint: tuple[MessagePart, ...] = ()) -> InputError:
        """Return an error whose parameter and value are those that this image was given as."""
        return InputError(*cause, hint=hint, code=code, parameter=self.parameter, value=self.path)

    def require_size_of(self, other: "ImageData", hint: str) -> None:
        """Raise an InputError that ends with `hint` unless `other` has the same size."""
        if self.size != other.size:
            raise self.make_error(
                f"The {self.name} is {self.size} but the {other.name} is {other.size}. {hint}",
                code="size_mismatch",
            )

    def to_image(self) -> Image.Image:
        pixels = to_uint8(self.pixels) if self.pixels.dtype.kind == "f" else self.pixels
        if (pixels.dtype == np.uint16 and pixels.shape[2] > 1) or pixels.shape[2] > self.colour_count + (
            self.colour_count < 4
        ):
            raise InputError(
                f"A PIL image cannot hold {pixels.shape[2]} channels of {pixels.dtype}. Use `pixels` or `save`.",
                code="format_lossy",
            )
        if self.colour_count == 4:
            return Image.frombytes("CMYK", pixels.shape[1::-1], pixels.tobytes())
        return Image.fromarray(pixels.reshape(self.array.shape))


class UnsupportedFormatError(Exception):
    """A valid file that cannot be read. The message continues a sentence that names the file."""


class TruncatedFileError(Exception):
    """A file that ends before the data that it declares."""

    def __init__(self) -> None:
        super().__init__("the file is truncated")


def check_range(image: ImageData, ignored_mask: np.ndarray | None = None) -> None:
    """Refuse floats that are out of range or not finite, except where the (H, W) `ignored_mask` is True."""
    if (pixels := image.pixels).dtype.kind == "f":
        checked_mask = True if ignored_mask is None else ~ignored_mask[..., None]
        if not image.has_stored_floats and not np.all((pixels >= 0) & (pixels <= 1), where=checked_mask):
            raise image.make_error(
                f"The {image.name} has floats outside 0 to 1. Scale it, or give uint8.", code="pixels_out_of_range"
            )
        if not np.all(np.isfinite(pixels), where=checked_mask):
            raise image.make_error(
                f"The {image.name} has values that are not finite. Mark them as lost.", code="pixels_not_finite"
            )


def check_size(width: int, height: int, channel_count: int, name: str) -> None:
    """Refuse an image over the size limits. Call it with the header's values, before decoding."""
    if width * height > MAX_PIXEL_COUNT or channel_count > MAX_CHANNEL_COUNT:
        raise InputError(
            f"The {name} is {width}x{height} with {channel_count} channels, "
            f"over the limit of {MAX_PIXEL_COUNT // 10**6} megapixels and {MAX_CHANNEL_COUNT} channels. Crop it.",
            code="image_too_large",
        )


def make_multipage_error(name: str) -> InputError:
    return InputError(
        f"The {name} has several pages or frames. Save one of them as its own file.", code="image_multipage"
    )


def make_camera_raw_error(name: str) -> InputError:
    return InputError(f"The {name} is a camera's raw file. Develop it to a 16-bit TIFF first.", code="camera_raw")
