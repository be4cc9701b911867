"""A restoration as layers: the fill alone, and a Photoshop file with the original under a layer for each step."""

import dataclasses
import zlib
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np
from psd_tools.constants import ColorMode, Compression, Resource
from psd_tools.constants import Tag as Block
from psd_tools.psd import PSD, header, image_data, image_resources, layer_and_mask, tagged_blocks

from dipst_tf.imaging.image_data import ALPHA, UNSPECIFIED, ImageData, Metadata
from dipst_tf.imaging.pixels import get_full_scale
from dipst_tf.imaging.regions import Box, enclose_boxes
from dipst_tf.treatment.picture import Patch
from dipst_tf.treatment.renderer import RenderedLayer

_PSD_MODES = {1: ColorMode.GRAYSCALE, 3: ColorMode.RGB, 4: ColorMode.CMYK}
_ALPHA_CHANNEL_ID = -1


def extract_fill_layer(result: ImageData, filled_mask: np.ndarray) -> ImageData:
    """Return an image that holds `result` where `filled_mask` (H, W) is True, and is transparent elsewhere."""
    pixels = np.zeros((*filled_mask.shape, result.colour_count + 1), result.pixels.dtype)
    pixels[filled_mask] = np.insert(
        result.pixels[filled_mask][:, : result.colour_count], result.colour_count, get_full_scale(pixels), axis=1
    )
    return ImageData(
        pixels, "fill", dataclasses.replace(result.metadata, compression=None, photoshop=None), (ALPHA,)
    )


def write_layers(
    file: BinaryIO,
    result: ImageData,
    scan_patches: Sequence[Patch],
    scan_name: str,
    layers: Sequence[RenderedLayer],
    *,
    needs_psb: bool,
) -> None:
    """Write a PSD or PSB file with the scan at the bottom and one layer for each fill and step.

    Args:
        file: Open for binary writing.
        result: The restored image.
        scan_patches: Pasted over `result`, they give the scan.
        scan_name: The name of the bottom layer.
        layers: From the bottom up.
        needs_psb: Whether to write the large format.
    """
    frame = Box(0, 0, *result.pixels.shape[:2])
    channels = {number: number for number in range(result.colour_count)}
    if result.alpha is not None:
        channels[_ALPHA_CHANNEL_ID] = result.colour_count + next(
            n for n, code in enumerate(result.extras) if code != UNSPECIFIED
        )

    def get_scan_plane(channel: int) -> np.ndarray:
        plane = result.pixels[..., channel].copy()
        for patch in scan_patches:
            plane[patch.box.slices][patch.mask] = patch.values[:, channel]
        return plane

    def get_scan_layer_plane(channel_id: int) -> np.ndarray:
        plane = get_scan_plane(channels[channel_id])
        if result.premultiplied_by is None or channel_id == _ALPHA_CHANNEL_ID:
            return plane
        opacity = np.maximum(get_scan_plane(result.premultiplied_by), 1) / np.float32(get_full_scale(plane))
        return np.minimum(np.rint(plane / opacity), get_full_scale(plane)).astype(plane.dtype)

    scan_channels = {
        channel_id: layer_and_mask.ChannelData(
            Compression.RAW, _encode_plane(get_scan_layer_plane(channel_id), channel_id, result)
        )
        for channel_id in channels
    }
    layers = [layer for layer in layers if any(len(patch.values) for patch in layer.patches)]
    encoded_layers = [(frame, scan_channels), *(_encode_layer(layer.patches, result) for layer in layers)]
    names = [scan_name, *(layer.name for layer in layers)]

    depth = 8 * result.pixels.itemsize
    composite = bytearray()
    for channel_id, channel in channels.items():
        plane = (
            result.pixels[..., channel] if channel_id == _ALPHA_CHANNEL_ID else _matte_on_white(result, channel)
        )
        composite += _encode_plane(plane, channel_id, result)
    PSD(
        header=header.FileHeader(
            version=2 if needs_psb else 1,
            channels=len(channels),
            height=frame.height,
            width=frame.width,
            depth=depth,
            color_mode=_PSD_MODES[result.colour_count],
        ),
        image_resources=_build_resources(result.metadata),
        layer_and_mask_information=_build_layer_section(
            encoded_layers, names, depth, transparent=_ALPHA_CHANNEL_ID in channels
        ),
        image_data=image_data.ImageData(Compression.RAW, composite),
    ).write(file)


def _encode_plane(plane: np.ndarray, channel_id: int, image: ImageData) -> bytes:
    """Return the big-endian bytes of one channel (H, W) of a layer of `image`."""
    is_ink = image.colour_count == 4 and channel_id != _ALPHA_CHANNEL_ID  # Photoshop stores ink inverted
    return (~plane if is_ink else plane).astype(plane.dtype.newbyteorder(">"), order="C").tobytes()


def _encode_layer(patches: Sequence[Patch], result: ImageData) -> tuple[Box, dict]:
    """Return the box around `patches`, and their compressed channels by id."""
    box = enclose_boxes(patch.box for patch in patches)
    channels = {}
    for channel_id in (_ALPHA_CHANNEL_ID, *range(result.colour_count)):
        plane = np.zeros((box.height, box.width), result.pixels.dtype)
        for patch in patches:
            values = get_full_scale(plane) if channel_id == _ALPHA_CHANNEL_ID else patch.values[:, channel_id]
            plane[patch.box.relative_to(box).slices][patch.mask] = values
        content = zlib.compress(_encode_plane(plane, channel_id, result), 1)
        channels[channel_id] = layer_and_mask.ChannelData(Compression.ZIP, content)
    return box, channels


def _matte_on_white(image: ImageData, channel: int) -> np.ndarray:
    """Return a colour channel (H, W) of `image` composited over white, as a PSD's flattened image is stored."""
    plane, alpha = image.pixels[..., channel], image.alpha
    if alpha is None:
        return plane
    full_scale = get_full_scale(plane)
    translucent_mask = alpha < full_scale
    opacity = alpha[translucent_mask] / np.float32(full_scale)
    colours = plane[translucent_mask] * (opacity if image.premultiplied_by is None else 1)
    white = 0 if image.colour_count == 4 else full_scale
    matted = plane.copy()
    matted[translucent_mask] = np.rint(colours + white * (1 - opacity)).clip(0, full_scale)
    return matted


def _build_layer_section(
    layers: Sequence[tuple[Box, dict]], names: Sequence[str], depth: int, *, transparent: bool
) -> layer_and_mask.LayerAndMaskInformation:
    records = layer_and_mask.LayerRecords(
        [
            layer_and_mask.LayerRecord(
                *box, channel_info=[layer_and_mask.ChannelInfo(role) for role in channels], name=name
            )
            for (box, channels), name in zip(layers, names, strict=True)
        ]
    )
    data = layer_and_mask.ChannelImageData(
        [layer_and_mask.ChannelDataList(list(channels.values())) for _, channels in layers]
    )
    count = -len(layers) if transparent else len(layers)  # negative if the flat image's last channel is its alpha
    if depth == 8:
        return layer_and_mask.LayerAndMaskInformation(
            layer_and_mask.LayerInfo(count, records, data), layer_and_mask.GlobalLayerMaskInfo()
        )
    blocks = tagged_blocks.TaggedBlocks()
    blocks.set_data(Block.LAYER_16, count, records, data)
    return layer_and_mask.LayerAndMaskInformation(
        layer_and_mask.LayerInfo(), layer_and_mask.GlobalLayerMaskInfo(), blocks
    )


def _build_resources(metadata: Metadata) -> image_resources.ImageResources:
    blocks: dict[Resource, Any] = {
        Resource.ICC_PROFILE: metadata.icc,
        Resource.XMP_METADATA: metadata.xmp,
        Resource.IPTC_NAA: metadata.iptc,
    }
    if metadata.dpi:
        x_resolution, y_resolution = (min(round(dpi * 2**16), 2**31 - 1) for dpi in metadata.dpi)
        blocks[Resource.RESOLUTION_INFO] = image_resources.ResoulutionInfo(x_resolution, 1, 2, y_resolution, 1, 2)
    return image_resources.ImageResources(
        [(key, image_resources.ImageResource(key=key, data=data)) for key, data in blocks.items() if data]
    )
