"""A trained generator as one graph for images of any size. Restoring and the export both run it."""

import functools
from collections.abc import Callable
from pathlib import Path

from dipst_tf.core.runtime import tf
from dipst_tf.networks.generator import SIZE_MULTIPLE, Generator, load_generator


def freeze_generator(generator: Generator) -> tf.types.experimental.PolymorphicFunction:
    """Return a graph that fills float RGB (N, H, W, 3) on [0, 1] where a boolean mask (N, H, W, 1) is True."""
    # NumPy weights become graph constants, which oneDNN repacks once for its fastest kernels.
    weights = [
        [variable.numpy() for variable in group]
        for group in (generator.trainable_variables, generator.non_trainable_variables)
    ]

    @tf.function(
        input_signature=[tf.TensorSpec([None, None, None, 3]), tf.TensorSpec([None, None, None, 1], tf.bool)],
        autograph=False,
    )
    def run_generator(rgb: tf.Tensor, hole_mask: tf.Tensor) -> tf.Tensor:
        return apply_generator(lambda inputs: generator.stateless_call(*weights, inputs)[0], rgb, hole_mask)

    return run_generator


def apply_generator(
    generator: Callable[[list[tf.Tensor]], dict], rgb: tf.Tensor, hole_mask: tf.Tensor
) -> tf.Tensor:
    """Fill float `rgb` (N, H, W, 3) on [0, 1], of any size, where boolean `hole_mask` (N, H, W, 1) is True."""
    padded = [_pad_to_multiple(layer) for layer in (rgb * 2 - 1, tf.cast(hole_mask, tf.float32))]
    fill = generator(padded)["fill"][:, : tf.shape(rgb)[1], : tf.shape(rgb)[2]]
    return tf.where(hole_mask, tf.clip_by_value(fill / 2 + 0.5, 0, 1), rgb)


def _pad_to_multiple(images: tf.Tensor) -> tf.Tensor:
    """Mirror-pad `images` (N, H, W, C) to the generator's size multiple."""
    for axis in (1, 2):  # tf.pad cannot mirror further than the image is long
        size = tf.shape(images)[axis]
        indices = tf.range((size + SIZE_MULTIPLE - 1) // SIZE_MULTIPLE * SIZE_MULTIPLE) % (2 * size)
        images = tf.gather(images, tf.minimum(indices, 2 * size - 1 - indices), axis=axis)
    return images


def load_frozen_generator(path: Path, precision: str) -> tf.types.experimental.PolymorphicFunction:
    """Return `freeze_generator` of a file, cached until the file changes."""
    return _load_and_freeze(path.resolve(), path.stat().st_mtime_ns, precision)


@functools.lru_cache(4)
def _load_and_freeze(path: Path, modified: int, precision: str) -> tf.types.experimental.PolymorphicFunction:
    return freeze_generator(load_generator(path, precision))
