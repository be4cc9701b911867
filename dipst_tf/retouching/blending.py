"""Tones damage down, by blending a fill with what it covers."""

import numpy as np

from dipst_tf.imaging.colour import Encoding


def blend_values(
    base_values: np.ndarray,
    base_opacity: np.ndarray | float,
    fill_values: np.ndarray,
    strength: float,
    encoding: Encoding,
) -> np.ndarray:
    """Return `fill_values` with 1 - `strength` of the base's colour mixed in, as far as that is visible.

    Args:
        base_values: Stored values (N, C). Where they are not finite, the fill alone is used.
        base_opacity: Their alpha (N, 1) on [0, 1].
        fill_values: Stored values (N, C). Their extra channels are returned unchanged.
        strength: From 0 to 1.
        encoding: Of both arrays.
    """
    if strength == 1:
        return fill_values
    base, fill = (values[:, : encoding.colour_count] for values in (base_values, fill_values))
    weighted_base = (1 - strength) * base * (base_opacity if encoding.premultiplied_by is None else 1)
    colours = weighted_base + (strength + (1 - strength) * (1 - base_opacity)) * fill
    blended = fill_values.copy()
    blended[:, : encoding.colour_count] = (
        np.rint(colours) if fill.dtype.kind == "u" else np.where(np.isfinite(base), colours, fill)
    )
    return blended
