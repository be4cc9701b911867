"""Binarisation rules that the exported graph shares. `xp` is NumPy or `tf.experimental.numpy`."""

from typing import Any

MIN_CONTRAST = 1 / 10  # less is compression noise on one tone


def is_stroke_layer(intensity: Any, opaque_mask: Any, min_contrast: float, xp: Any) -> Any:
    """Return whether `opaque_mask` (H, W) is itself the mark, and `intensity` (H, W) not a mask with transparent
    parts.
    """
    opaque_contrast = xp.max(xp.where(opaque_mask, intensity, xp.min(intensity))) - xp.min(
        xp.where(opaque_mask, intensity, xp.max(intensity))
    )
    is_sparse = xp.count_nonzero(opaque_mask) < xp.count_nonzero(~opaque_mask)
    return xp.any(opaque_mask) & xp.any(~opaque_mask) & (is_sparse | (opaque_contrast < min_contrast))


def has_hard_edges(intensity: Any, xp: Any, noise: float = MIN_CONTRAST) -> Any:
    """Return whether float `intensity` (H, W) changes in single steps, as labels do, and not gradually."""
    low, high = xp.min(intensity), xp.max(intensity)
    step_count = gradual_count = extreme_step_count = 0
    for rows in (intensity, xp.transpose(intensity)):
        step = rows[:, 1:] - rows[:, :-1]
        is_extreme = (rows == low) | (rows == high)
        step_product = step[:, 1:] * step[:, :-1]
        is_small = xp.abs(step[:, 1:]) < noise * (high - low)
        step_count += xp.count_nonzero(step)
        gradual_count += xp.count_nonzero((step_product > 0) | ((step_product < 0) & is_small))
        extreme_step_count += xp.count_nonzero((step != 0) & (is_extreme[:, 1:] | is_extreme[:, :-1]))
    return (10 * gradual_count < step_count) & (3 * extreme_step_count > step_count)
