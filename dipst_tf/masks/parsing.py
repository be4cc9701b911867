"""Parses a mask, as it was drawn and saved, into a label map."""

import contextlib
import functools
import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import ImageColor

from dipst_tf.core.errors import InputError, make_value_error
from dipst_tf.core.messages import Option
from dipst_tf.imaging.files import ImageSource, read_raw_image
from dipst_tf.imaging.image_data import ImageData
from dipst_tf.imaging.pixels import get_full_scale, to_uint8
from dipst_tf.masks.classes import split_classes
from dipst_tf.masks.labels import EXCLUDED, LabelMap
from dipst_tf.masks.mask_format import decode_mask_colours, read_legend
from dipst_tf.masks.polarity import binarize_mask, get_colour_channels

# Tools disagree on the polarity, so one is assumed only if it marks at most this fraction.
_MAX_MARKED_FRACTION = {"white": 1 / 3, "black": 1 / 5}
_MARKED_PART_NAMES = {"mask": "the loss", "exclusion mask": "excluded", "region mask": "the area to work within"}
_COLOUR_TOLERANCE = 24  # levels of 255
_MAX_LISTED_COLOURS = 12
_MAX_SAMPLE_COUNT = 10**6

log = logging.getLogger(__name__)


ClassNames = Sequence[str | int]
"""Kinds, colours or ids."""


class ParsedMask(NamedTuple):
    label_map: LabelMap
    """Only a mask in the project's own format has exclusions."""
    polarity: str | None = None
    """"white" or "black" if that tone marked. The painting's other masks are then read with the same polarity."""
    takes_polarity: bool = True
    """False if a given polarity could not change the result."""


def read_mask(
    source: ImageSource, painting: ImageData, holes: str | None = None, role: str = "mask"
) -> np.ndarray:
    """Return a boolean (H, W) mask, True where marked. `holes` is the polarity, "white" or "black"."""
    return parse_mask(source, painting, holes, role).label_map.damage_mask


def parse_mask(
    source: ImageSource | ImageData,
    painting: ImageData,
    holes: str | None = None,
    role: str = "mask",
    *,
    classes: ClassNames = (),
    channel: int | None = None,
    reference_mask: ParsedMask | None = None,
) -> ParsedMask:
    """Parse a mask of the painting's size.

    Args:
        source: An image, or a boolean array that is True where marked.
        painting: The image that the mask belongs to.
        holes: The polarity, "white" or "black". None infers it.
        role: The mask's name in messages.
        classes: Names, colours or ids. If there are any, only they count as marked.
        channel: Read this channel, counted from 1 after the colours.
        reference_mask: Another mask of the painting, whose polarity is the default.
    """
    if holes not in (None, *_MAX_MARKED_FRACTION):
        raise make_value_error("holes", holes, "it is white or black")
    mask_image = source if isinstance(source, ImageData) else read_raw_image(source, role)
    mask_image.require_size_of(painting, "Draw the mask over the painting as displayed, at its full size.")
    if channel:
        if channel > len(mask_image.extras):
            raise InputError(
                f"The {mask_image.name} has {len(mask_image.extras)} channels after its colours, "
                f"and no channel {channel}."
            )
        mask_image = ImageData(
            mask_image.pixels[..., mask_image.colour_count + channel - 1, None],
            f"channel {channel} of the {mask_image.name}",
        )
    if mask_image.pixels.dtype == bool:
        if holes == "black" and role == "mask":
            raise InputError("A boolean mask is always True where paint is lost. Invert it with ~mask.")
        if classes:
            raise make_value_error("classes", classes, f"the {mask_image.name} is boolean, and has no classes")
        marked_mask = mask_image.pixels.max(axis=-1)
        if marked_mask.all():
            raise InputError(f"The {mask_image.name} has only one tone. It must mark both lost and intact paint.")
        return ParsedMask(LabelMap.from_mask(marked_mask), takes_polarity=False)

    legend = read_legend(mask_image)
    if legend and not (holes == "black" and len(legend) == 1):  # a binary mask may have been inverted in an editor
        label_map = decode_mask_colours(mask_image, legend)
        if classes:
            selected_mask = _select_classes(mask_image, classes, label_map)
            label_map = label_map.select_pixels(selected_mask | (label_map.values == EXCLUDED))
        return ParsedMask(label_map, "white" if len(legend) == 1 else None, takes_polarity=False)
    if classes:
        return ParsedMask(split_classes(mask_image, _select_classes(mask_image, classes)), takes_polarity=False)

    default_polarity = reference_mask.polarity if reference_mask else None
    white_mask, is_white_marked, is_layer, has_polarity = binarize_mask(mask_image, holes, default_polarity)
    polarity = holes or ("white" if is_white_marked else default_polarity)
    if is_layer:
        polarity = holes
    polarity = polarity or _infer_polarity(white_mask, mask_image.name, role)
    marked_mask = white_mask if polarity == "white" else np.invert(white_mask, out=white_mask)
    return ParsedMask(split_classes(mask_image, marked_mask), polarity if has_polarity else None)


def _select_classes(mask_image: ImageData, classes: ClassNames, label_map: LabelMap | None = None) -> np.ndarray:
    """Return the boolean (H, W) union of `classes`. `label_map` names the kinds of a mask in our own format."""
    return functools.reduce(
        np.logical_or, (_select_class(mask_image, str(name).strip(), label_map) for name in classes)
    )


def _select_class(mask_image: ImageData, name: str, label_map: LabelMap | None) -> np.ndarray:
    """Return the boolean (H, W) mask of a class, given its name, its colour, or its id or palette index."""
    labels = {kind: label for label, kind in label_map.kind_names.items()} if label_map else {}
    if label_map and name in labels:
        return label_map.values == labels[name]
    colours = get_colour_channels(mask_image)
    palette = mask_image.metadata.palette
    if name.isdecimal():
        is_known = palette is None or int(name) < len(palette)
        class_mask = (colours == (int(name) if palette is None or not is_known else palette[int(name)])).all(
            axis=-1
        ) & is_known
    else:
        class_mask = np.zeros(colours.shape[:2], bool)
        with contextlib.suppress(ValueError):
            expected_colour = np.array(ImageColor.getrgb(name)[:3], np.float32)
            scale = 255 / np.float32(get_full_scale(colours))
            class_mask = np.stack(
                [abs(row * scale - expected_colour).max(axis=-1) <= _COLOUR_TOLERANCE for row in colours]
            )
    if not class_mask.any():
        raise InputError(
            f"The {mask_image.name} has no class {name!r}. "
            f"It has {', '.join(labels or list_common_colours(colours))}."
        )
    return class_mask


def list_common_colours(colours: np.ndarray) -> list[str]:
    """Return the most frequent values of `colours` (H, W, C) as text."""
    sample = colours[:: colours[..., 0].size // _MAX_SAMPLE_COUNT + 1].reshape(-1, colours.shape[2])
    values, counts = np.unique(sample, axis=0, return_counts=True)
    return [
        f"{value[0]:g}" if len(value) == 1 else "#" + bytes(to_uint8(value / get_full_scale(colours))).hex()
        for value in values[np.argsort(-counts)[:_MAX_LISTED_COLOURS]]
    ]


def _infer_polarity(white_mask: np.ndarray, name: str, role: str) -> str:
    """Return the tone, "white" or "black", that is the clear minority in `white_mask` (H, W)."""
    count = np.count_nonzero(white_mask)
    fractions = {"white": count / white_mask.size, "black": (white_mask.size - count) / white_mask.size}
    for polarity, fraction in fractions.items():
        if fraction <= _MAX_MARKED_FRACTION[polarity]:
            log.info(
                "Taking %s (%.1f%% of the %s) as %s.",
                polarity,
                100 * fraction,
                name,
                _MARKED_PART_NAMES.get(role, "marked"),
            )
            return polarity
    raise InputError(
        f"The {name} is {fractions['white']:.0%} white and {fractions['black']:.0%} black, "
        "so either could be the marked part.",
        hint=("Say which with ", Option("holes", "white"), " or ", Option("holes", "black"), "."),
        code="ambiguous_polarity",
    )
