"""The deep image prior: Ulyanov et al.'s U-Net with thin skip connections."""

from collections.abc import Sequence

import numpy as np

from dipst_tf.core.backend import Tensor, keras
from dipst_tf.networks.layers import ImageNormalization, LanczosDownsampling, ReflectedConv2D
from dipst_tf.networks.precision import use_precision


def build_prior(
    *,
    input_channels: int,
    output_channels: int,
    widths: Sequence[int],
    skip_channels: int,
    rng: np.random.Generator,
    projection_size: int = 1,
    hidden_kernel_bound: float | None = None,
    precision: str = "float32",
) -> keras.Model:
    """A U-Net with one level for each of `widths`. Its output is linear.

    Each side of its input must be a multiple of 2 ** levels, and at least twice that. `projection_size` is the
    filter size of the skips, of each level's last convolution and of the output. The other filters are 3 x 3.
    The kernels start uniform on ±fan_in ** -0.5, or all but the output's on ±`hidden_kernel_bound`.
    """

    def convolve(parts: Sequence[Tensor], filters: int, size: int, *, is_output: bool = False) -> Tensor:
        # Convolves the concatenation of `parts` piece by piece: widths such as 32 + 4 miss the vector kernels.
        bound = (size**2 * sum(part.shape[-1] for part in parts)) ** -0.5
        if hidden_kernel_bound and not is_output:
            bound = hidden_kernel_bound
        terms = [
            ReflectedConv2D(
                filters,
                size,
                use_bias=is_output,
                kernel_initializer=keras.initializers.RandomUniform(-bound, bound, int(rng.integers(2**31))),
            )(part)
            for part in parts
        ]
        return sum(terms[1:], terms[0])

    def normalize_and_activate(features: Tensor) -> Tensor:
        return keras.layers.LeakyReLU(0.2)(ImageNormalization()(features))

    def build_level(features: Tensor, width: int, *deeper_widths: int) -> Tensor:
        # Resampling is slower in bfloat16.
        deeper = normalize_and_activate(LanczosDownsampling(dtype="float32")(convolve([features], width, 3)))
        deeper = normalize_and_activate(convolve([deeper], width, 3))
        if deeper_widths:
            deeper = build_level(deeper, *deeper_widths)
        skip = normalize_and_activate(convolve([features], skip_channels, projection_size))
        upsampled = keras.layers.UpSampling2D(interpolation="bilinear", dtype="float32")(deeper)
        inputs = [ImageNormalization()(part) for part in (skip, upsampled)]
        merged = normalize_and_activate(convolve(inputs, width, 3))
        return normalize_and_activate(convolve([merged], width, projection_size))

    code = keras.Input((None, None, input_channels), batch_size=1)
    with use_precision(precision):
        features = build_level(code, *widths)
    # The last layer stays in float32: bfloat16 has too few digits for 256 grey levels.
    return keras.Model(code, convolve([features], output_channels, projection_size, is_output=True), name="prior")
