"""The project's own mask format: a PNG with a colour for each label, and a text chunk that is its legend."""

import base64
import dataclasses
import io
import itertools
import json

import numpy as np
from PIL import Image, ImageColor, PngImagePlugin

from dipst_tf.core.config_files import check_version
from dipst_tf.core.errors import InputError
from dipst_tf.imaging.image_data import ImageData
from dipst_tf.imaging.pixels import get_full_scale
from dipst_tf.masks.labels import (
    CRACKS,
    EXCLUDED,
    INTACT,
    LABELS_BY_NAME,
    LOSSES,
    MAX_CLASS_COUNT,
    UNCLASSIFIED,
    UNCLASSIFIED_NAME,
    LabelMap,
    count_labels,
)
from dipst_tf.masks.polarity import get_colour_channels

FORMAT_VERSION = 1
_PNG_TEXT_KEY = "dipst-tf mask"
# By label. Blue and orange suit the colour-blind. The green is dark, so that a threshold leaves it unmarked.
_BASE_COLOURS = [(0, 0, 0), (0, 180, 255), (255, 150, 0), (0, 100, 0), (255, 255, 255)]
_CLASS_COLOURS = [
    colour
    for colour in itertools.product((170, 0, 255, 85), repeat=3)
    if max(colour) > 127 and abs(np.subtract(_BASE_COLOURS, colour)).max(axis=1).min() > 60
]
_PALETTE = np.array(_BASE_COLOURS + _CLASS_COLOURS[:MAX_CLASS_COUNT], np.uint8)
_RECOGNITION_TOLERANCE = 12  # levels of 255; under the 28 between our green and that of the VOC palette
# By label, for red, green and blue. Inks miss the palette's saturation, and only a false exclusion does harm.
_CMYK_TOLERANCES = {CRACKS: (90, 45, 45), LOSSES: (45, 45, 60), EXCLUDED: (60, 20, 70)}
_CLASS_TOLERANCE = 30  # levels of 255
_MIN_MATCH_FRACTION = 0.05  # of the coloured pixels
_MIN_CHROMA = 40  # levels of 255
_MIN_HUE_MARGIN = 15  # levels of 255 by which a channel exceeds another, after JPEG has blurred the chroma
_EXCLUDED_GREEN_RANGE = 50, 150  # levels of 255
_MAX_SAMPLE_COUNT = 4 * 10**6
_CHUNK_PIXEL_COUNT = 2**22

Legend = dict[str, tuple[int, ...]]
"""The RGB colour of each kind of damage."""


def encode_mask_png(label_map: LabelMap, dpi: tuple[float, float] | None = None) -> bytes:
    """Encode `label_map` as a palette PNG, or as white on black if it has only unclassified damage."""
    kind_names = label_map.kind_names
    has_unclassified = count_labels(label_map.values)[UNCLASSIFIED] > 0
    if has_unclassified and label_map.is_binary:
        kind_names = {UNCLASSIFIED: UNCLASSIFIED_NAME}
        image = Image.fromarray(label_map.damage_mask * np.uint8(255))
    else:
        image = Image.fromarray(label_map.values)
        if not has_unclassified:  # so that white, added in an editor, is a loss
            del kind_names[UNCLASSIFIED]
        image.putpalette(_PALETTE[: max(EXCLUDED, *kind_names) + 1].tobytes())
    hex_colours = ["#" + colour.tobytes().hex() for colour in _PALETTE]
    stored_legend = {
        "version": FORMAT_VERSION,
        "sound": hex_colours[INTACT],
        "excluded": hex_colours[EXCLUDED],
        "kinds": {name: hex_colours[label] for label, name in kind_names.items()},
    }
    png_info = PngImagePlugin.PngInfo()
    png_info.add_text(_PNG_TEXT_KEY, json.dumps(stored_legend))
    file = io.BytesIO()
    image.save(file, "PNG", pnginfo=png_info, dpi=dpi, compress_level=4)
    return file.getvalue()


def encode_mask_base64(label_map: LabelMap) -> str:
    """Return `encode_mask_png(label_map)` as base64 text, for a record."""
    return base64.b64encode(encode_mask_png(label_map)).decode()


def decode_mask_base64(text: str, shape: tuple[int, ...]) -> LabelMap:
    """Decode the output of `encode_mask_base64`, which must have `shape` (H, W)."""
    try:
        image = PngImagePlugin.PngImageFile(io.BytesIO(base64.b64decode(text)))
        values = np.array(image).reshape(shape)
        if image.mode != "P":
            return LabelMap.from_mask(values > 0)
        return LabelMap(values, _list_class_names(json.loads(image.text[_PNG_TEXT_KEY])["kinds"]))
    except (OSError, ValueError, SyntaxError, KeyError) as error:
        raise InputError(
            "A mask inside the record is damaged. Use another copy of the record.",
            code="record_damaged",
            parameter="record",
            value="mask_png",
        ) from error


def _list_class_names(legend: Legend) -> tuple[str, ...]:
    return tuple(name for name in legend if name not in (*LABELS_BY_NAME, UNCLASSIFIED_NAME))[:MAX_CLASS_COUNT]


def has_stored_legend(mask_image: ImageData) -> bool:
    """Return whether the file still has the text chunk that the project wrote."""
    return _PNG_TEXT_KEY in mask_image.metadata.text


def read_legend(mask_image: ImageData) -> Legend | None:
    """Return the legend if the mask is in the project's format, even if an editor has dropped the text chunk."""
    if text := mask_image.metadata.text.get(_PNG_TEXT_KEY):
        try:
            stored_legend = json.loads(text)
            check_version(stored_legend["version"], FORMAT_VERSION, f"The {mask_image.name}")
            return {name: ImageColor.getrgb(colour)[:3] for name, colour in stored_legend["kinds"].items()}
        except (json.JSONDecodeError, KeyError, TypeError, AttributeError) as error:
            raise mask_image.make_error(
                f"The legend in the {mask_image.name} is damaged. Save it without its metadata.",
                code="legend_damaged",
            ) from error
    if mask_image.colour_count >= 3 and _has_own_colours(mask_image):
        return {name: _BASE_COLOURS[label] for name, label in LABELS_BY_NAME.items()}
    return None


def _has_own_colours(mask_image: ImageData) -> bool:
    """Return whether the coloured parts of an RGB or CMYK mask are mostly the palette's, on a dark background."""
    rows = mask_image.pixels[:: mask_image.pixels[..., 0].size // _MAX_SAMPLE_COUNT + 1]
    sample = convert_to_levels(get_colour_channels(dataclasses.replace(mask_image, pixels=rows)))
    red, green, blue = np.moveaxis(sample, -1, 0)
    highest = np.maximum(np.maximum(red, green), blue)
    lowest = np.minimum(np.minimum(red, green), blue)
    coloured_mask = highest - lowest > _MIN_CHROMA
    if not coloured_mask.any() or np.mean(lowest > 127) > 0.5:
        return False
    # JPEG shifts the colours of thin lines and edges, so those count only if they match.
    steps = abs(np.diff(sample, axis=1)).max(axis=-1) > _RECOGNITION_TOLERANCE / 4
    padded_steps = np.pad(steps, [(0, 0), (2, 2)])
    edge_mask = np.any([padded_steps[:, offset : offset + sample.shape[1]] for offset in range(4)], axis=0)
    values = sample[coloured_mask]
    is_cmyk = mask_image.colour_count == 4
    is_match = np.any(
        [
            (abs(values - _PALETTE[label]) <= (tolerances if is_cmyk else _RECOGNITION_TOLERANCE)).all(axis=1)
            for label, tolerances in _CMYK_TOLERANCES.items()
        ],
        axis=0,
    )
    match_count = np.count_nonzero(is_match)
    flat_mismatch_count = np.count_nonzero(~is_match & ~edge_mask[coloured_mask])
    return bool(match_count > flat_mismatch_count and match_count > _MIN_MATCH_FRACTION * len(values))


def decode_mask_colours(mask_image: ImageData, legend: Legend) -> LabelMap:
    """Return the labels of a mask in the project's format, which may have been edited or saved with loss."""
    colours = get_colour_channels(mask_image)
    label_map = LabelMap(np.zeros(colours.shape[:2], np.uint8), _list_class_names(legend))
    row_count = _CHUNK_PIXEL_COUNT // colours.shape[1] + 1
    for top in range(0, len(colours), row_count):
        rows = colours[top : top + row_count]
        non_black_mask = np.any([rows[..., channel] > 0 for channel in range(rows.shape[2])], axis=0)
        values = convert_to_levels(rows[non_black_mask])
        values = np.broadcast_to(values, (len(values), 3))
        label_map.values[top : top + row_count][non_black_mask] = _classify_colours(values, legend, label_map)
    alpha = mask_image.alpha
    return label_map if alpha is None else label_map.select_pixels(alpha > alpha.max() / 2)


def _classify_colours(values: np.ndarray, legend: Legend, label_map: LabelMap) -> np.ndarray:
    """Return the label (N,) of each RGB row of `values` (N, 3). A bright colour that no kind has is a loss."""
    red, green, blue = values.T
    is_marked = np.maximum(np.maximum(red, green), blue) > 127
    labels = is_marked * np.uint8(LOSSES if len(legend) > 1 else UNCLASSIFIED)
    if len(legend) > 1:
        labels[is_marked & (blue > red + _MIN_HUE_MARGIN) & (green > red)] = CRACKS
    for label, name in label_map.kind_names.items():
        if label >= UNCLASSIFIED and name in legend:
            labels[abs(values - legend[name]).max(axis=1) <= _CLASS_TOLERANCE] = label
    min_green, max_green = _EXCLUDED_GREEN_RANGE
    is_green = green > np.maximum(red, blue) + _MIN_HUE_MARGIN
    is_dark = (green <= 127) | (green > 2 * np.maximum(red, blue))
    labels[is_green & is_dark & (green > min_green) & (green < max_green)] = EXCLUDED
    return labels


def convert_to_levels(values: np.ndarray) -> np.ndarray:
    """Return `values` of any shape and depth as int16 levels from 0 to 255."""
    if values.dtype == np.uint8 or values.dtype.kind == "i":
        return values.astype(np.int16)
    return np.rint(np.nan_to_num(values * np.float32(255 / get_full_scale(values))).clip(0, 255)).astype(np.int16)
