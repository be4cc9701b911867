"""The values that a treatment's parts store: digests of files, masks, pixels and notices."""

import base64
import functools
import hashlib
import os
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import numpy as np
import pydantic

from dipst_tf.core.errors import InputError
from dipst_tf.imaging.files import ImageSource
from dipst_tf.imaging.regions import Box, find_bounding_box


class Part(pydantic.BaseModel, frozen=True, defer_build=True):
    """An immutable part of a document."""

    def replace(self, **fields: Any) -> Self:
        return self.model_copy(update=fields)

    def map_paths(self, map_path: Callable[[str], str]) -> Self:
        """Return a copy in which `map_path` has been applied to the path of every file, at any depth."""

        def map_value(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: map_value(item) for key, item in value.items()}
            if isinstance(value, tuple) and value and isinstance(value[0], Part):
                return tuple(map(map_value, value))
            return value.map_paths(map_path) if isinstance(value, Part) else value

        return self.replace(**{name: map_value(value) for name, value in self})

    def list_paths(self) -> tuple[Path, ...]:
        paths: list[str] = []
        self.map_paths(lambda path: paths.append(path) or path)  # type: ignore[func-returns-value]
        return tuple(map(Path, paths))


class FileDigest(Part, frozen=True):
    """Identifies a file. Without a path it came from memory, or is part of the installation."""

    path: str | None = None
    sha256: str

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], *, is_installed: bool = False) -> Self:
        try:
            if is_installed:
                status = Path(path).stat()
                return cls(sha256=_hash_installed_file(Path(path), status.st_size, status.st_mtime_ns))
            return cls(path=str(Path(path).resolve()), sha256=_hash_file(Path(path)))
        except OSError as error:
            raise InputError(
                f"Cannot read {os.fspath(path)}: {error.strerror}.",
                code="file_unreadable",
                parameter="path",
                value=path,
            ) from error

    @classmethod
    def from_source(cls, source: ImageSource) -> Self:
        """Return the digest of a file, or of the values of an image in memory."""
        if isinstance(source, str | os.PathLike):
            return cls.from_file(source)
        return cls(sha256=hash_pixels(np.asarray(source)))

    @property
    def name(self) -> str:
        return (self.path or "an array").replace("\\", "/").rpartition("/")[2]

    def find_file(self) -> Path | None:
        """Return the file at `path`, which must be absolute, unless it has gone or changed."""
        if self.path and Path(self.path).is_file() and self.from_file(self.path).sha256 == self.sha256:
            return Path(self.path)
        return None

    def map_paths(self, map_path: Callable[[str], str]) -> Self:
        return self.replace(path=self.path and map_path(self.path))


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@functools.cache
def _hash_installed_file(path: Path, _size: int, _modified: int) -> str:
    return _hash_file(path)


def hash_pixels(pixels: np.ndarray) -> str:
    """Return the SHA-256 of `pixels` in row order and little-endian, which no file format affects."""
    return hashlib.sha256(np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("<")).data).hexdigest()


def encode_values(values: np.ndarray) -> str:
    """Return the little-endian bytes of `values`, under zlib and base64."""
    content = np.ascontiguousarray(values, values.dtype.newbyteorder("<"))
    return base64.b64encode(zlib.compress(content.data, 1)).decode()


def decode_values(text: str, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Decode the output of `encode_values` to a read-only array."""
    try:
        content = zlib.decompressobj().decompress(base64.b64decode(text), int(np.prod(shape)) * dtype.itemsize + 1)
        return np.frombuffer(content, dtype.newbyteorder("<")).reshape(shape)
    except (zlib.error, ValueError) as error:
        raise make_damaged_record_error("pixels") from error


def make_damaged_record_error(key: str) -> InputError:
    return InputError(
        f"The {key} inside the record cannot be decoded.",
        hint=("Use another copy of the record.",),
        code="record_damaged",
        parameter="record",
        value=key,
    )


_decode_bits = functools.lru_cache(8)(decode_values)  # a mask is read once for each tile


class Mask(Part, frozen=True):
    """A boolean image, cropped to its True pixels and compressed, so that its size follows theirs."""

    box: Box = Box(0, 0, 0, 0)
    bits: str = ""
    """The rows of `box`, each packed into bytes, as `encode_values` gives them."""
    pixel_count: int = 0

    @classmethod
    def from_array(cls, mask: np.ndarray | None) -> Self:
        """Store boolean `mask` (H, W). None is an empty mask."""
        if mask is None or not mask.any():
            return cls()
        crop = mask[(box := find_bounding_box(mask)).slices]
        return cls(box=box, bits=encode_values(np.packbits(crop, axis=1)), pixel_count=int(np.count_nonzero(crop)))

    def __bool__(self) -> bool:
        return self.pixel_count > 0

    def read(self, window: Box) -> np.ndarray:
        """Return a new boolean array of the size of `window`."""
        mask = np.zeros((window.height, window.width), bool)
        if self and window.intersects(self.box):
            shared = window.expand(0, self.box)
            rows, columns = shared.relative_to(self.box).slices
            bits = _decode_bits(self.bits, (self.box.height, -(-self.box.width // 8)), np.dtype(np.uint8))
            unpacked = np.unpackbits(bits[rows, columns.start // 8 : -(-columns.stop // 8)], axis=1).view(bool)
            mask[shared.relative_to(window).slices] = unpacked[:, columns.start % 8 :][:, : shared.width]
        return mask


class Notice(Part, frozen=True):
    """What a user should know about a step's outcome. It names no path and no option."""

    code: str
    text: str
