"""Reading images from files, PIL images and arrays, and writing them without loss."""

import contextlib
import dataclasses
import functools
import os
import re
import tempfile
import warnings
from collections.abc import Callable, Container, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image

from dipst_tf.core.atomic import recover_batch, write_atomically
from dipst_tf.core.errors import DipstError, InputError, make_output_error
from dipst_tf.core.messages import Option
from dipst_tf.imaging.formats import isobmff, pillow, png, psd, tiff
from dipst_tf.imaging.image_data import ALPHA, ImageData, UnsupportedFormatError, make_camera_raw_error
from dipst_tf.imaging.pixels import quantize_values

ImageSource = str | os.PathLike[str] | Image.Image | np.ndarray

READABLE_SUFFIXES = (
    *(".tif", ".tiff", ".ptif", ".ptiff", ".btf", ".tf8", ".png", ".psd", ".psb"),
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".jif", ".mpo"),
    *(".jp2", ".j2k", ".j2c", ".jpf", ".jpx", ".avif", ".heic", ".heif", ".hif", ".webp", ".bmp", ".gif"),
)
MAP_SUFFIXES = ".csv", ".svg", ".png"
_RAW_SUFFIXES = ".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2", ".pef", ".iiq", ".3fr", ".fff"
_READERS: dict[bytes, Callable[[BinaryIO, str], ImageData]] = {  # by the file's signature
    rb"II[*+]\0|MM\0[*+]": tiff.read_tiff,
    rb"\x89PNG": png.read_png,
    rb"8BPS": psd.read_psd,
    rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51": isobmff.read_jpeg_2000,
    rb"....ftyp(....)*?avi[fs]": isobmff.read_avif,
    rb"....ftyp(....)*?hei[cxms]": isobmff.read_heic,
} | {start: functools.partial(pillow.read_with_opener, opener) for start, opener in pillow.OPENERS.items()}
_WRITERS = {".png": png.write_png, ".tif": tiff.write_tiff, ".tiff": tiff.write_tiff, ".webp": pillow.write_webp}
_JPEG_SUFFIXES = (".jpg", ".jpeg")
_MAX_DTYPES: dict[str, type[np.unsignedinteger]] = {".png": np.uint16, ".webp": np.uint8}
_MAX_WEBP_SIDE_PIXELS = 16383
_PARAMETERS_BY_ROLE = {
    "scan": "painting",
    "style image": "style",
    "earlier result": "after",
    "examples layer": "examples",
    "exclusion mask": "exclude",
    "region mask": "within",
    "source mask": "source",
}


def get_lossless_path(path: Path) -> Path:
    """Return `path`, with the suffix .tif unless it is a PNG or TIFF. TIFF holds everything that the other formats
    do.
    """
    return path if path.suffix.lower() in (".png", ".tif", ".tiff") else path.with_suffix(".tif")


def get_source_path(source: object) -> Path | None:
    """Return the absolute path of a path or an opened PIL image, and otherwise None."""
    name = getattr(source, "filename", source)
    return Path(name).absolute() if isinstance(name, str | os.PathLike) and name else None


def read_image(source: ImageSource, role: str) -> ImageData:
    """Read an image of uint8, uint16 or floats. `role` names it in error messages."""
    image = read_raw_image(source, role)
    if image.pixels.dtype not in (np.uint8, np.uint16) and image.pixels.dtype.kind != "f":
        raise image.make_error(
            f"The {image.name} has type {image.pixels.dtype}. Give uint8, uint16, or floats.",
            code="dtype_unsupported",
        )
    return image


def read_raw_image(source: ImageSource, role: str, parameter: str | None = None) -> ImageData:
    """Read an image of any numeric dtype, as a mask may have. An array is (H, W) or (H, W, 1 to 4).

    `parameter` is the one that errors name. By default it follows from `role`.
    """
    parameter = parameter or _PARAMETERS_BY_ROLE.get(role, role)
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    try:
        image = _wrap_array(source, role) if isinstance(source, np.ndarray) else _decode_source(source, role)
    except InputError as error:
        error.parameter, error.value = parameter, path or error.value
        raise
    return dataclasses.replace(image, parameter=parameter, path=path)


def _wrap_array(array: np.ndarray, role: str) -> ImageData:
    pixels = array[..., None] if array.ndim == 2 else array
    if pixels.ndim != 3 or pixels.shape[2] > 4 or not pixels.size or pixels.dtype.kind not in "buif":
        raise InputError(
            f"The {role} has shape {array.shape} and type {array.dtype}. "
            "Give numbers, H x W or H x W x 1 to 4 channels.",
            code="array_unsupported",
            value=array.shape,
        )
    # Pillow's boolean arrays store True as the byte 255, which OpenCV would take as a number.
    return ImageData(pixels.view(np.uint8) > 0 if pixels.dtype == bool else pixels, role)


def _decode_source(source: object, role: str) -> ImageData:
    if isinstance(source, Image.Image):
        with _translate_decoder_errors(role):  # Pillow decodes an opened file only now
            return pillow.from_image(source, role)
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"The {role} has type {type(source).__name__}. Give a path, a PIL image or a NumPy array.",
            code="invalid_type",
            value=type(source).__name__,
        )
    name = f"{role} {os.fspath(source)}"
    if Path(source).suffix.lower() in _RAW_SUFFIXES:
        raise make_camera_raw_error(name)
    with (
        _translate_decoder_errors(name),
        Path(source).open("rb") as file,
        warnings.catch_warnings(action="ignore"),  # about corrupt EXIF
    ):
        for signature, reader in _READERS.items():
            if re.match(signature, file.peek(64)[:64], re.DOTALL):
                return reader(file, name)
    raise InputError(
        f"The {name} is not a TIFF, PNG, PSD, JPEG, JPEG 2000, AVIF, HEIC, WebP, BMP or GIF file.",
        code="format_unsupported",
    )


@contextlib.contextmanager
def _translate_decoder_errors(name: str) -> Iterator[None]:
    """Raise any failure to decode the image `name` as an error of one line."""
    try:
        yield
    except InputError:
        raise
    except UnsupportedFormatError as error:
        raise InputError(f"Cannot read the {name}: {error}.", code="format_unsupported") from error
    except MemoryError as error:
        raise DipstError(
            f"Memory ran out while reading the {name}. Close other programs, or crop it.", code="out_of_memory"
        ) from error
    except Exception as error:  # each codec fails in its own way on a damaged file
        if reason := getattr(error, "strerror", None):
            raise InputError(f"Cannot read the {name}: {reason}.", code="file_unreadable") from error
        reason = " ".join(str(error).split())
        raise InputError(f"Cannot read the {name}: it is damaged ({reason}).", code="file_damaged") from error


def get_file_ids(sources: Iterable[object]) -> frozenset[tuple[int, int]]:
    """Return the (device, inode) pair of each existing file among `sources`, following links."""
    statuses = (path.stat() for path in map(get_source_path, sources) if path and os.path.exists(path))  # noqa: PTH110
    return frozenset((status.st_dev, status.st_ino) for status in statuses)


def check_output(path: Path, input_ids: Container[tuple[int, int]] = (), *, force: bool) -> None:
    """Refuse a `path` that is not writable, is among `input_ids`, or exists without `force`.

    A save to `path` that was killed is undone first, so that its partial outputs refuse nothing.
    """
    recover_batch(path)
    try:
        with contextlib.suppress(FileNotFoundError):
            status = path.stat()
            if (status.st_dev, status.st_ino) in input_ids:
                raise make_output_error(
                    path,
                    f"{path} is an input, and inputs are never overwritten. Choose another name.",
                    "output_is_input",
                )
            if not path.is_file():
                raise make_output_error(path, f"{path} is not a file. Name the file to write.", "output_not_file")
            if not force:
                raise InputError(
                    f"{path} exists.",
                    hint=("Choose another name, or replace it with ", Option("force", True), "."),
                    code="output_exists",
                    value=path,
                )
        tempfile.TemporaryFile(dir=next(p for p in path.absolute().parents if p.exists())).close()
    except OSError as error:
        raise make_output_error(path, f"Cannot write {path}: {error.strerror}.", "write_failed") from error


def check_figure_output(path: Path, sources: Iterable[object], *, force: bool) -> None:
    """Apply `check_output` and `check_format` to the path of an 8-bit RGB figure."""
    check_output(path, get_file_ids(sources), force=force)
    check_format(ImageData(np.zeros((1, 1, 3), np.uint8), "figure"), path)


def check_format(image: ImageData, path: Path) -> None:
    """Refuse a format that cannot hold `image`, and say what it would lose."""
    suffix = path.suffix.lower()
    if suffix not in (*_WRITERS, *_JPEG_SUFFIXES):
        raise make_output_error(
            path,
            f"{path} must end in .tif, .png or .webp, the formats that keep every intact pixel.",
            "suffix_unsupported",
        )
    is_jpeg = suffix in _JPEG_SUFFIXES
    is_webp = suffix == ".webp"
    is_not_tiff = not suffix.startswith(".tif")
    risks = {
        "its 16-bit depth": (is_jpeg or is_webp) and image.pixels.dtype == np.uint16,
        "its floating-point values": is_not_tiff and image.has_stored_floats,
        "its CMYK inks": is_not_tiff and not is_jpeg and image.colour_count == 4,
        "its single grey channel": is_webp and image.colour_count == 1,
        "its extra channels": is_not_tiff and image.extras not in ((), () if is_jpeg else (ALPHA,)),
        f"all past {_MAX_WEBP_SIDE_PIXELS} pixels": is_webp and max(image.pixels.shape) > _MAX_WEBP_SIDE_PIXELS,
        "the exact value of every intact pixel": is_jpeg,
    }
    if lost_properties := [description for description, at_risk in risks.items() if at_risk]:
        fits_png = image.colour_count < 4 and image.extras in ((), (ALPHA,)) and not image.has_stored_floats
        hint = ".png or .tif" if fits_png else ".tif"
        raise make_output_error(
            path,
            f"As {path}, the {image.name} would lose {' and '.join(lost_properties)}. Write a {hint}.",
            "format_lossy",
        )


def encode_image(image: ImageData, path: Path, file: BinaryIO) -> None:
    """Write `image` to `file`, in the format of the suffix of `path`."""
    check_format(image, path)
    if image.pixels.dtype.kind == "f" and (dtype := _MAX_DTYPES.get(path.suffix.lower())):
        image = dataclasses.replace(image, pixels=quantize_values(image.pixels.astype(np.float32), dtype))
    _WRITERS[path.suffix.lower()](image, file)


def write_image(image: ImageData, path: Path) -> None:
    """Write `image` to `path` atomically."""
    with write_atomically(path) as file:
        encode_image(image, path, file)


def check_map_output(path: Path, input_ids: Container[tuple[int, int]], force: bool) -> None:
    """Apply `check_output` to a damage map's `path`, and check its suffix."""
    if path.suffix.lower() not in MAP_SUFFIXES:
        raise make_output_error(path, f"{path} must end in .csv, .svg or .png.", "suffix_unsupported")
    check_output(path, input_ids, force=force)
