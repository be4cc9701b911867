"""TIFF, through tifffile."""

import dataclasses
import logging
import os
from typing import Any, BinaryIO

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC

from dipst_tf.core.errors import InputError
from dipst_tf.imaging import photoshop, profiles
from dipst_tf.imaging.exif import BYTE, UNDEFINED, Entry, Tag, append_tags, make_text_entry, read_tags
from dipst_tf.imaging.image_data import (
    UNSPECIFIED,
    ImageData,
    Metadata,
    TruncatedFileError,
    check_size,
    make_camera_raw_error,
    make_multipage_error,
)
from dipst_tf.imaging.lab import convert_lab_image
from dipst_tf.imaging.metadata import (
    DESCRIPTIVE_TAGS,
    TEXT_TAGS,
    get_resolution,
    orient_image,
    orient_pixels,
    select_descriptive_tags,
)
from dipst_tf.imaging.pixels import expand_bit_depth, get_full_scale

_COLOUR_COUNTS: dict[int, int] = {
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.PALETTE: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.YCBCR: 3,
    PHOTOMETRIC.CIELAB: 3,
    PHOTOMETRIC.ICCLAB: 3,
    PHOTOMETRIC.SEPARATED: 4,
}
_LAB_PHOTOMETRICS = PHOTOMETRIC.CIELAB, PHOTOMETRIC.ICCLAB
_RAW_PHOTOMETRICS = PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW
_ICCLAB_16_BIT_WHITE = 0xFF00
_REQUIRED_TAGS = {  # a file that ends before one of their values would decode or save differently
    *DESCRIPTIVE_TAGS,
    *(Tag.BitsPerSample, Tag.SampleFormat, Tag.ExtraSamples, Tag.ColorMap, Tag.JPEGTables),
    *(Tag.StripOffsets, Tag.StripByteCounts, Tag.TileOffsets, Tag.TileByteCounts),
    *(Tag.InterColorProfile, Tag.XResolution, Tag.YResolution, Tag.XMLPacket, Tag.IPTCNAA, Tag.ImageResources),
}
_MAX_CLASSIC_TIFF_BYTES = 2**31  # compression can expand noise, so BigTIFF starts well below 4 GiB

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # its failures reach users as one error


def read_tiff(file: BinaryIO, name: str) -> ImageData:
    with tifffile.TiffFile(file) as tiff:
        pages = [page.aspage() for page in tiff.pages]
        if any(
            page.is_dng or page.photometric in _RAW_PHOTOMETRICS
            for top_page in pages
            for page in (top_page, *map(_load_page, top_page.pages or ()))
        ):
            raise make_camera_raw_error(name)
        page, *others = [page for page in pages if not (page.is_reduced or page.is_mask)] or pages[:1]
        imagej = tiff.imagej_metadata or {}
        if (
            not all(_is_pyramid_level(other, page) for other in others)
            or imagej.get("images", 1) > 1
            or page.imagedepth > 1
        ):
            raise make_multipage_error(name)
        check_size(page.imagewidth, page.imagelength, page.samplesperpixel, name)
        tags = read_tags(file, page.offset)
        if (
            tags.truncated_codes & _REQUIRED_TAGS
            or max(np.add(page.dataoffsets, page.databytecounts)) > tiff.filehandle.size
        ):
            raise TruncatedFileError
        image = _decode_page(page, name, file)
        if page.is_shaped or page.is_imagej:  # that description only records the array's layout
            tags.main.pop(Tag.ImageDescription, None)
        if page.bitspersample != 16:  # it is not valid after the bit depth is expanded
            tags.main.pop(Tag.MaxSampleValue, None)
        tag_bytes = {code: entry.data for code, entry in tags.main.items()}
        if iptc := page.tags.get(Tag.IPTCNAA):  # bytes, though often declared as numbers
            file.seek(iptc.valueoffset)
            tag_bytes[Tag.IPTCNAA] = file.read(iptc.valuebytecount)
        resources = photoshop.remove_previews(tag_bytes.get(Tag.ImageResources, b""))
        metadata = dataclasses.replace(
            image.metadata,
            icc=tag_bytes.get(Tag.InterColorProfile) or profiles.from_tags(tags, image.colour_count),
            dpi=get_resolution(tags, imagej.get("unit")),
            tags=select_descriptive_tags(tags),
            xmp=tag_bytes.get(Tag.XMLPacket),
            iptc=tag_bytes.get(Tag.IPTCNAA) or photoshop.extract_iptc(resources),
            photoshop=resources,
            compression=page.compression,
            is_min_white=page.photometric == PHOTOMETRIC.MINISWHITE,
        )
        image = dataclasses.replace(image, metadata=metadata)
        if page.photometric in _LAB_PHOTOMETRICS:
            is_icclab = page.photometric == PHOTOMETRIC.ICCLAB
            white_level = _ICCLAB_16_BIT_WHITE if is_icclab and page.bitspersample == 16 else None
            image = convert_lab_image(image, is_signed=not is_icclab, white_level=white_level)
        return orient_image(image, tags.get_number(Tag.Orientation))


def _load_page(frame: Any) -> tifffile.TiffPage:
    return frame.aspage()


def _is_pyramid_level(other: tifffile.TiffPage, page: tifffile.TiffPage) -> bool:
    """Return whether `other` has the shape of a reduced level of `page`."""
    scale = other.imagewidth / page.imagewidth
    tolerance = 2 + page.imagelength / page.imagewidth
    return (
        other.imagewidth <= page.imagewidth / 2 + 1
        and abs(other.imagelength - scale * page.imagelength) <= tolerance
    )


def _decode_page(page: tifffile.TiffPage, name: str, file: BinaryIO) -> ImageData:
    colour_count = _COLOUR_COUNTS.get(page.photometric, 0)
    readable_kinds = "u" if page.photometric in _LAB_PHOTOMETRICS else "buif"
    if not 0 < colour_count <= page.samplesperpixel or page.dtype is None or page.dtype.kind not in readable_kinds:
        kind = f"{getattr(page.photometric, 'name', page.photometric)} of {page.dtype}"
        raise InputError(f"The {name} is {kind}. Use a grey, RGB or CMYK copy.", code="colour_mode_unsupported")
    if page.photometric == PHOTOMETRIC.YCBCR and page.compression != COMPRESSION.JPEG:  # JPEG decodes to RGB
        import imagecodecs

        file.seek(0)
        flipped = imagecodecs.tiff_decode(file.read(), page.index, asrgb=True)[..., :3]
        flips = (page.tags.valueof(Tag.Orientation, 1) - 1) % 4 + 1  # libtiff applies flips, but not transposition
        return ImageData(np.ascontiguousarray(orient_pixels(flipped, flips)), name)
    planes = page.asarray(squeeze=False, maxworkers=os.cpu_count())[:, 0]
    pixels = planes[0] if len(planes) == 1 else np.concatenate(planes, axis=-1)
    extras = (*map(int, page.extrasamples), *[UNSPECIFIED] * pixels.shape[2])[: pixels.shape[2] - colour_count]
    if page.photometric == PHOTOMETRIC.PALETTE:
        palette = np.asarray(page.colormap).T
        palette = (palette >> 8 if palette.max() > 255 else palette).astype(np.uint8)
        pixels = np.dstack([palette[pixels[..., 0].astype(np.uint16)], pixels[..., 1:].astype(np.uint8)])
        return ImageData(pixels, name, Metadata(palette=palette), extras)
    if pixels.dtype.kind in "bu" and page.bitspersample <= 16:
        pixels = expand_bit_depth(pixels, page.bitspersample)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        pixels[..., 0] = get_full_scale(pixels) - pixels[..., 0]
    return ImageData(pixels, name, declared_extras=extras)


def write_tiff(image: ImageData, file: BinaryIO) -> None:
    metadata = image.metadata
    keeps_compression = metadata.compression in (COMPRESSION.NONE, COMPRESSION.LZW)
    compression = metadata.compression if keeps_compression else COMPRESSION.ADOBE_DEFLATE
    tifffile.imwrite(
        file,
        image.array,
        bigtiff=image.pixels.nbytes > _MAX_CLASSIC_TIFF_BYTES,
        byteorder="<",
        photometric={1: "minisblack", 3: "rgb", 4: "separated"}[image.colour_count],
        planarconfig="contig" if image.pixels.shape[2] > 1 else None,
        extrasamples=image.extras,
        compression=compression,
        predictor=compression != COMPRESSION.NONE,
        iccprofile=metadata.icc,
        resolution=metadata.dpi,
        resolutionunit="inch" if metadata.dpi else None,
        metadata=None,
        software=False,
        maxworkers=os.cpu_count(),
    )
    main = {code: make_text_entry(metadata.text[key]) for key, code in TEXT_TAGS.items() if key in metadata.text}
    if other_text := "\n".join(f"{key}: {value}" for key, value in metadata.text.items() if key not in TEXT_TAGS):
        main[Tag.ImageHistory] = make_text_entry(other_text)
    blocks = {
        Tag.XMLPacket: (BYTE, metadata.xmp),
        Tag.IPTCNAA: (UNDEFINED, metadata.iptc),
        Tag.ImageResources: (BYTE, metadata.photoshop),
    }
    main |= {code: Entry(field_type, data) for code, (field_type, data) in blocks.items() if data}
    append_tags(file, metadata.tags._replace(main=main | metadata.tags.main | read_tags(file).main))
