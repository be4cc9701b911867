"""Reads the user's examples of damage and of intact paint."""

import numpy as np

from dipst_tf.core.errors import InputError
from dipst_tf.core.messages import Option
from dipst_tf.imaging.colour import Encoding
from dipst_tf.imaging.files import ImageSource, read_raw_image
from dipst_tf.imaging.image_data import ImageData
from dipst_tf.imaging.overlays import check_overlay
from dipst_tf.imaging.pixels import get_full_scale
from dipst_tf.masks.parsing import ClassNames, list_common_colours, parse_mask
from dipst_tf.masks.polarity import get_colour_channels

_MAX_SCRIBBLE_CHROMA = 0.3  # on [0, 1]
_MAX_COLOURED_FRACTION = 0.02
_MAX_LABEL_COUNT = 8


def read_scribbles(
    source: ImageSource, painting: ImageData, classes: ClassNames = ()
) -> tuple[np.ndarray, np.ndarray]:
    """Return boolean (H, W) masks of the scribbles on damage, and of those on intact paint.

    `source` is a transparent layer with white scribbles on damage and black ones on intact paint, or a label
    image in which `classes` are damage and the other classes are intact paint.
    """
    layer = read_raw_image(source, "examples layer")
    if classes:
        scribble_mask = parse_mask(layer, painting, role="examples layer").label_map.damage_mask
        damage_mask = parse_mask(layer, painting, role="examples layer", classes=classes).label_map.damage_mask
        return damage_mask & scribble_mask, scribble_mask & ~damage_mask
    check_overlay(layer, painting, "Dab on a transparent layer over the scan, and save all of that layer.")
    alpha = layer.alpha
    if alpha is None or alpha.min() > alpha.max() / 2:
        raise _make_opaque_layer_error(layer)
    scribble_mask = alpha > alpha.max() / 2
    if not scribble_mask.any():
        raise layer.make_error(
            f"The {layer.name} is empty. Dab white on damage, and black on sound paint.", code="examples_empty"
        )
    encoding = Encoding(layer.colour_count, get_full_scale(layer.pixels), premultiplied_by=layer.premultiplied_by)
    colours = encoding.to_rgb(layer.pixels[scribble_mask])
    if (np.ptp(colours, axis=1) > _MAX_SCRIBBLE_CHROMA).mean() > _MAX_COLOURED_FRACTION:
        raise layer.make_error(
            f"The {layer.name} has coloured dabs. Dab white on damage, and black on sound paint.",
            code="examples_coloured",
        )
    damage_mask = np.zeros_like(scribble_mask)
    damage_mask[scribble_mask] = colours.mean(axis=1) > 0.5
    return damage_mask, scribble_mask & ~damage_mask


def _make_opaque_layer_error(layer: ImageData) -> InputError:
    _, *class_names = list_common_colours(get_colour_channels(layer))
    if not 2 <= len(class_names) <= _MAX_LABEL_COUNT:
        return layer.make_error(
            f"The {layer.name} has no clear parts. Save the dabs alone, with transparency, as PNG or TIFF.",
            code="examples_opaque",
        )
    return InputError(
        f"The {layer.name} has the classes {', '.join(sorted(class_names))}, and does not say which are damage.",
        hint=("Choose those with ", Option("classes"), ". The others are then sound paint."),
        code="ambiguous_classes",
    )
