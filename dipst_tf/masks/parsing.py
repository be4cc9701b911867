"""Parses a mask, as it was drawn and saved, into a label map."""

import contextlib
import dataclasses
import functools
import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import ImageColor

from dipst_tf.core.errors import InputError, make_value_error
from dipst_tf.core.messages import Message, Option
from dipst_tf.imaging.files import ImageSource, read_raw_image
from dipst_tf.imaging.image_data import ImageData
from dipst_tf.imaging.overlays import check_overlay
from dipst_tf.imaging.pixels import get_full_scale, to_uint8
from dipst_tf.masks.class_ids import restore_stored_ids
from dipst_tf.masks.class_summary import check_ignore_label, log_classes, summarize_classes
from dipst_tf.masks.classes import split_classes
from dipst_tf.masks.grey_format import decode_grey_mask
from dipst_tf.masks.labels import EXCLUDED, LabelMap
from dipst_tf.masks.mask_format import decode_mask_colours, has_stored_legend, read_legend
from dipst_tf.masks.polarity import binarize_mask, get_colour_channels, make_uniform_mask_error

# Tools disagree on the polarity, so one is assumed only if it marks at most this fraction.
_MAX_MARKED_FRACTION = {"white": 1 / 3, "black": 1 / 5}
_MARKED_PART_NAMES = {
    "mask": "the loss",
    "exclusion mask": "excluded",
    "region mask": "the area to work within",
    "source mask": "the source of texture",
}
_REGION_ROLES = "region mask", "source mask"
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
    check_overlay(
        mask_image,
        painting,
        "Draw the mask over the painting as displayed, at its full size.",
        is_as_displayed=has_stored_legend(mask_image),
    )
    if channel:
        mask_image = _extract_channel(mask_image, channel)
    if mask_image.pixels.dtype == bool:
        return _parse_boolean_mask(mask_image, holes if role == "mask" else None, classes)
    if (ids := restore_stored_ids(mask_image)) is not None:
        mask_image = dataclasses.replace(mask_image, pixels=ids, declared_extras=())

    is_exclusion = role == "exclusion mask"
    label_map, polarity = _decode_own_format(mask_image, holes, may_ask=not (holes or classes or is_exclusion))
    if label_map:
        if classes:
            selected_mask = _select_classes(mask_image, classes, label_map)
            label_map = label_map.select_pixels(selected_mask | (label_map.values == EXCLUDED))
        return ParsedMask(label_map, polarity, takes_polarity=False)
    if classes:
        return ParsedMask(split_classes(mask_image, _select_classes(mask_image, classes)), takes_polarity=False)
    return _parse_tones(mask_image, role, holes, reference_mask.polarity if reference_mask else None)


def _extract_channel(mask_image: ImageData, channel: int) -> ImageData:
    if channel > len(mask_image.extras):
        raise InputError(
            f"The {mask_image.name} has {len(mask_image.extras)} channels after its colours, "
            f"and no channel {channel}.",
            code="channel_missing",
            parameter="channel",
            value=channel,
        )
    return ImageData(
        mask_image.pixels[..., mask_image.colour_count + channel - 1, None],
        f"channel {channel} of the {mask_image.name}",
        parameter=mask_image.parameter,
        path=mask_image.path,
    )


def _parse_boolean_mask(mask_image: ImageData, holes: str | None, classes: ClassNames) -> ParsedMask:
    if holes == "black":
        raise InputError(
            "A boolean mask is always True where paint is lost. Invert it with ~mask.",
            code="option_inapplicable",
            parameter="holes",
            value=holes,
        )
    if classes:
        raise make_value_error("classes", classes, f"the {mask_image.name} is boolean, and has no classes")
    marked_mask = mask_image.pixels.max(axis=-1)
    if marked_mask.all():
        raise make_uniform_mask_error(mask_image)
    return ParsedMask(LabelMap.from_mask(marked_mask), takes_polarity=False)


def _decode_own_format(
    mask_image: ImageData, holes: str | None, *, may_ask: bool
) -> tuple[LabelMap | None, str | None]:
    """Return the labels and the polarity of a mask in the project's format. Another tool's has neither."""
    legend = read_legend(mask_image)
    if legend and len(legend) == 1:  # a binary mask may have been inverted in an editor
        return (None, None) if holes == "black" else (decode_mask_colours(mask_image, legend), "white")
    label_map = None
    if mask_image.metadata.palette is None or not has_stored_legend(mask_image):
        label_map = decode_grey_mask(mask_image, has_legend=bool(legend), may_ask=may_ask)
    if legend and not label_map:
        label_map = decode_mask_colours(mask_image, legend)
    if label_map and (not legend or mask_image.colour_count != 3) and label_map.excluded_mask is not None:
        text = f"Taking the {mask_image.name} for a dipst-tf mask in other colours, and keeping its exclusions."
        log.info(Message(text, code="mask_converted"))
    return label_map, None


def _parse_tones(mask_image: ImageData, role: str, holes: str | None, default_polarity: str | None) -> ParsedMask:
    """Parse another tool's mask, of which all but the background is marked."""
    split = binarize_mask(mask_image, holes, default_polarity)
    polarity = holes or ("white" if split.is_white_marked else default_polarity)
    if split.is_layer:
        polarity = holes or ("white" if role in _REGION_ROLES else None)
    is_inferred = polarity is None
    polarity = polarity or _infer_polarity(split.white_mask, mask_image, role)
    marked_mask = split.white_mask if polarity == "white" else np.invert(split.white_mask, out=split.white_mask)
    label_map = split_classes(mask_image, marked_mask)
    part_name = _MARKED_PART_NAMES.get(role, "marked")
    if split.has_classes and (summaries := summarize_classes(mask_image, label_map)):
        if role == "mask" and not holes:
            check_ignore_label(mask_image, summaries)
        log_classes(mask_image, summaries, part_name)
    elif is_inferred:
        fraction = np.count_nonzero(marked_mask) / marked_mask.size
        text = f"Taking {polarity} ({fraction:.1%} of the {mask_image.name}) as {part_name}."
        log.info(Message(text, code="polarity_inferred"))
    return ParsedMask(label_map, polarity if split.has_polarity else None)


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
            f"It has {', '.join(labels or list_common_colours(colours))}.",
            code="class_unknown",
            parameter="classes",
            value=name,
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


def _infer_polarity(white_mask: np.ndarray, mask_image: ImageData, role: str) -> str:
    """Return the tone, "white" or "black", that is the clear minority in `white_mask` (H, W).

    A region may well cover most of the painting, so its black is never assumed to mark.
    """
    count = np.count_nonzero(white_mask)
    fractions = {"white": count / white_mask.size, "black": (white_mask.size - count) / white_mask.size}
    for polarity in ("white",) if role in _REGION_ROLES else fractions:
        if fractions[polarity] <= _MAX_MARKED_FRACTION[polarity]:
            return polarity
    cause = f"The {mask_image.name} is {fractions['white']:.0%} white and {fractions['black']:.0%} black"
    if role in _REGION_ROLES:
        raise mask_image.make_error(
            f"{cause}, so either could be {_MARKED_PART_NAMES[role]}.",
            hint=(
                "Paint that area on a transparent layer. Or, if white marks in every mask, give ",
                Option("holes", "white"),
                ".",
            ),
            code="ambiguous_region",
        )
    raise InputError(
        f"{cause}, so either could be the marked part.",
        hint=("Say which with ", Option("holes", "white"), " or ", Option("holes", "black"), "."),
        code="ambiguous_polarity",
    )
