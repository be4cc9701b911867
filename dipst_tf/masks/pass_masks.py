"""Parses the masks of one pass together, since they share their exclusions and, regions aside, a polarity."""

import functools
import logging
from typing import NamedTuple

import numpy as np

from dipst_tf.core.errors import InputError, make_inapplicable_error
from dipst_tf.core.messages import Message, Option
from dipst_tf.imaging.files import ImageSource, get_source_path, read_raw_image
from dipst_tf.imaging.image_data import ImageData
from dipst_tf.masks.labels import INTACT, LabelMap
from dipst_tf.masks.parsing import ClassNames, ParsedMask, parse_mask

log = logging.getLogger(__name__)


class PassMasks(NamedTuple):
    marks: LabelMap | None
    seeds: LabelMap | None
    """Rough marks that detection extends."""
    excluded_mask: np.ndarray | None
    """Boolean (H, W), True wherever any of the masks excludes."""
    within_mask: np.ndarray | None = None
    """Boolean (H, W), True in the only area that is searched or treated."""


def parse_pass_masks(
    painting: ImageData,
    *,
    mask: ImageSource | None = None,
    extend: ImageSource | None = None,
    exclude: ImageSource | None = None,
    within: ImageSource | None = None,
    holes: str | None = None,
    classes: ClassNames = (),
    channel: int | None = None,
) -> PassMasks:
    """Parse the masks that are given. `classes` and `channel` apply to `mask`, or without one to `extend`."""
    marks = seeds = exclusions = region = None
    if mask is not None or (channel and extend is None):
        marks = parse_mask(painting if mask is None else mask, painting, holes, classes=classes, channel=channel)
    if extend is not None and marks:
        seeds = parse_mask(read_raw_image(extend, "mask", "extend"), painting, holes, reference_mask=marks)
    elif extend is not None:
        seeds = parse_mask(
            read_raw_image(extend, "mask", "extend"), painting, holes, classes=classes, channel=channel
        )
    excluded_masks = [parsed.label_map.excluded_mask for parsed in (marks, seeds) if parsed]
    if exclude is not None:
        exclusions = parse_mask(exclude, painting, holes, "exclusion mask", reference_mask=marks or seeds)
        excluded_masks.append(exclusions.label_map.values != INTACT)
        if exclusions.label_map.excluded_mask is not None and exclusions.label_map.damage_mask.any():
            log.info(
                Message(
                    "The exclusion mask marks both exclusions and damage. Both are excluded.",
                    code="exclusion_has_damage",
                )
            )
    if within is not None:
        region = _parse_region(
            within, painting, "region mask", holes, is_only_mask=not (marks or seeds or exclusions)
        )
        excluded_masks.append(region.label_map.excluded_mask)
        if not region.label_map.damage_mask.any():
            raise InputError(
                Option("within"),
                " marks no pixel, so nothing would be treated.",
                code="region_empty",
                value=get_source_path(within),
            )
    parsed_masks = [parsed for parsed in (marks, seeds, exclusions) if parsed] or ([region] if region else [])
    if holes == "black" and parsed_masks and not any(parsed.takes_polarity for parsed in parsed_masks):
        raise make_inapplicable_error(
            "holes", "the mask's own colours, or the chosen classes, say what is marked", holes
        )
    return PassMasks(
        marks=marks.label_map if marks else None,
        seeds=seeds.label_map if seeds else None,
        excluded_mask=unite_masks(*excluded_masks),
        within_mask=region.label_map.damage_mask if region else None,
    )


def parse_source_mask(source: ImageSource, painting: ImageData, holes: str | None) -> np.ndarray:
    """Return a boolean (H, W) mask, True at the paint that texture may be taken from."""
    source_mask = _parse_region(source, painting, "source mask", holes, is_only_mask=False).label_map.damage_mask
    if not source_mask.any():
        raise InputError(
            Option("source"),
            " marks no pixel, so there is no texture to take.",
            code="source_empty",
            value=get_source_path(source),
        )
    return source_mask


def _parse_region(
    source: ImageSource, painting: ImageData, role: str, holes: str | None, *, is_only_mask: bool
) -> ParsedMask:
    """Parse a region, which is white or opaque whatever the other masks' polarity.

    Beside another mask, `holes` describes that mask. It can then confirm white for the region, but not invert it.
    """
    image = read_raw_image(source, role)
    try:
        return parse_mask(image, painting, holes if is_only_mask else None, role)
    except InputError as error:
        if error.code != "ambiguous_region" or holes != "white":
            raise
    return parse_mask(image, painting, holes, role)


def unite_masks(*masks: np.ndarray | None) -> np.ndarray | None:
    """Return the union of the boolean (H, W) `masks` that are not None, or None if all are."""
    given_masks = [mask for mask in masks if mask is not None]
    return functools.reduce(np.logical_or, given_masks) if given_masks else None
