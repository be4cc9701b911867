"""Photoshop's block of image resources, which also wraps IPTC in a PNG."""

import struct
from collections.abc import Iterator

IPTC_RESOURCE_ID = 0x0404
_PREVIEW_RESOURCE_IDS = (
    0x0409,
    0x040C,
    0x0422,
    0x0423,
    0x0424,
)  # thumbnails, and copies of the EXIF and XMP with theirs


def _iterate_resources(block: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """Yield the id, the payload and the raw bytes of each resource."""
    start = 0
    while start + 12 <= len(block):
        data_offset = (
            start + 6 + (block[start + 6] + 2) // 2 * 2 + 4
        )  # past a signature, number, padded name and length
        length = int.from_bytes(block[data_offset - 4 : data_offset])
        end = data_offset + length + length % 2
        yield (
            int.from_bytes(block[start + 4 : start + 6]),
            block[data_offset : data_offset + length],
            block[start:end],
        )
        start = end


def remove_previews(block: bytes) -> bytes:
    """Return `block` without the resources that show the damaged image."""
    return b"".join(
        raw_bytes
        for resource_id, _, raw_bytes in _iterate_resources(block)
        if resource_id not in _PREVIEW_RESOURCE_IDS
    )


def extract_iptc(block: bytes) -> bytes | None:
    return next(
        (data for resource_id, data, _ in _iterate_resources(block) if resource_id == IPTC_RESOURCE_ID), None
    )


def wrap_iptc(iptc: bytes) -> bytes:
    return struct.pack(">4sHHI", b"8BIM", IPTC_RESOURCE_ID, 0, len(iptc)) + iptc + bytes(len(iptc) % 2)
