"""TIFF and EXIF directories, carried as their stored bytes, so that no value is retyped or lost."""

import io
import struct
from typing import BinaryIO, NamedTuple

import numpy as np
from PIL import ExifTags

Tag = ExifTags.Base
BYTE = 1
TEXT = 2
SHORT = 3
LONG = 4
RATIONAL = 5
UNDEFINED = 7
_LONG8 = 16
# By type: the bytes in a number, and the numbers in a value.
_TYPE_SIZES = dict.fromkeys((1, 2, 6, 7, 129), (1, 1)) | {3: (2, 1), 8: (2, 1), 5: (4, 2), 10: (4, 2)}
_TYPE_SIZES |= dict.fromkeys((4, 9, 11, 13), (4, 1)) | dict.fromkeys((12, 16, 17, 18), (8, 1))
_NESTED_TAGS = ExifTags.IFD.Exif, ExifTags.IFD.GPSInfo
_OFFSET_DEPENDENT_TAGS = Tag.MakerNote, ExifTags.IFD.Interop  # they point into the file that they came from
_MAX_BYTES = 2**26
_MAX_ENTRY_COUNT = 4096


class Entry(NamedTuple):
    field_type: int
    data: bytes
    """Little-endian."""

    @classmethod
    def from_numbers(cls, field_type: int, *numbers: int) -> "Entry":
        return cls(field_type, np.array(numbers, f"<u{_TYPE_SIZES[field_type][0]}").tobytes())

    @property
    def numbers(self) -> list[float]:
        """For the unsigned types."""
        size, component_count = _TYPE_SIZES[self.field_type]
        values = np.frombuffer(self.data, f"<u{size}").tolist()
        return (
            values
            if component_count == 1
            else [a / (b or 1) for a, b in zip(values[::2], values[1::2], strict=True)]
        )


class Tags(NamedTuple):
    main: dict[int, Entry]
    nested: dict[int, dict[int, Entry]]
    """The camera's and the GPS directory, by the tag that points to each."""
    truncated_codes: frozenset[int] = frozenset()
    """The tags whose values lie past the end of the file."""

    def get_number(self, code: int) -> float | None:
        """Return the first value of the main directory's tag `code`, or None if it is absent."""
        return next(iter(self.main[code].numbers), None) if code in self.main else None


class _Layout(NamedTuple):
    byte_order: str
    is_bigtiff: bool

    @classmethod
    def from_file(cls, file: BinaryIO) -> "_Layout":
        file.seek(0)
        signature = file.read(4)
        return cls("<" if signature[:2] == b"II" else ">", b"+" in signature)

    @property
    def offset(self) -> struct.Struct:
        """The header holds the first directory's offset at this size's distance from the start."""
        return struct.Struct(self.byte_order + ("Q" if self.is_bigtiff else "I"))

    @property
    def entry_count(self) -> struct.Struct:
        return struct.Struct(self.byte_order + ("Q" if self.is_bigtiff else "H"))

    @property
    def entry(self) -> struct.Struct:
        return struct.Struct(self.byte_order + ("HHQ8s" if self.is_bigtiff else "HHI4s"))


def read_tags(file: BinaryIO, start: int | None = None) -> Tags:
    """Read the directory at `start`, or the first, of a TIFF file or an EXIF block.

    Truncated entries are skipped, and listed in `truncated_codes`.
    """
    layout, end = _Layout.from_file(file), file.seek(0, io.SEEK_END)
    truncated_codes = set()

    def read_bytes(offset: int, length: int) -> bytes:
        if offset + length > end or length > _MAX_BYTES:
            return b""
        file.seek(offset)
        return file.read(length)

    def read_number(offset: int, number_format: struct.Struct) -> int:
        return number_format.unpack(read_bytes(offset, number_format.size) or bytes(number_format.size))[0]

    def read_directory(offset: int) -> dict[int, Entry]:
        count = min(read_number(offset, layout.entry_count), _MAX_ENTRY_COUNT)
        entries = {}
        rows = layout.entry.iter_unpack(read_bytes(offset + layout.entry_count.size, count * layout.entry.size))
        for code, field_type, value_count, field in rows:
            size, component_count = _TYPE_SIZES.get(field_type, (0, 0))
            length = value_count * size * component_count
            data = field[:length] if length <= len(field) else read_bytes(layout.offset.unpack(field)[0], length)
            if data and code not in _OFFSET_DEPENDENT_TAGS:
                data = np.frombuffer(data, f"{layout.byte_order}u{size}").astype(f"<u{size}").tobytes()
                if code == Tag.UserComment and data.startswith(b"UNICODE\0") and layout.byte_order == ">":
                    data = data[:8] + data[8:].decode("utf-16-be", "replace").encode("utf-16-le")
                entries[code] = Entry(field_type, data)
            elif length > len(field) and layout.offset.unpack(field)[0] + length > end:
                truncated_codes.add(code)
        return entries

    main = read_directory(read_number(layout.offset.size, layout.offset) if start is None else start)
    nested = {int(code): read_directory(int(main.pop(code).numbers[0])) for code in _NESTED_TAGS if code in main}
    return Tags(main, nested, frozenset(truncated_codes))


def append_tags(file: BinaryIO, tags: Tags) -> None:
    """Append `tags` to a little-endian TIFF file, as its first directory."""
    layout = _Layout.from_file(file)

    def append_bytes(data: bytes) -> int:
        end = file.seek(0, io.SEEK_END)
        file.write(bytes(end % 2) + data)  # on a word boundary
        return end + end % 2

    def append_directory(entries: dict[int, Entry]) -> int:
        rows = []
        for code, (field_type, data) in sorted(entries.items()):
            field = data if len(data) <= layout.offset.size else layout.offset.pack(append_bytes(data))
            value_count = len(data) // _TYPE_SIZES[field_type][0] // _TYPE_SIZES[field_type][1]
            rows.append(layout.entry.pack(code, field_type, value_count, field))
        return append_bytes(layout.entry_count.pack(len(rows)) + b"".join(rows) + layout.offset.pack(0))

    field_type = _LONG8 if layout.is_bigtiff else LONG
    pointers = {
        code: Entry.from_numbers(field_type, append_directory(entries))
        for code, entries in tags.nested.items()
        if entries
    }
    first_offset = append_directory(tags.main | pointers)
    file.seek(layout.offset.size)
    file.write(layout.offset.pack(first_offset))


def decode_exif(block: bytes) -> Tags:
    """Parse an EXIF block, which may be empty."""
    return read_tags(io.BytesIO(block.removeprefix(b"Exif\0\0"))) if block else Tags({}, {})


def encode_exif(tags: Tags) -> bytes:
    """Serialise `tags` as a little-endian EXIF block."""
    file = io.BytesIO(b"II*\0" + bytes(4))
    append_tags(file, tags)
    return file.getvalue()


def make_text_entry(text: str) -> Entry:
    """Return a null-terminated ASCII-type entry."""
    return Entry(TEXT, text.encode() + b"\0")
