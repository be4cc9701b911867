"""The kernel initialiser of the gated convolution."""

import math
from collections.abc import Sequence

import numpy as np

from dipst_tf.core.backend import Tensor, keras, ops

_FEATURE_GAIN = 2.2  # offsets a gate of 1/2, and the ELU's compression of negative values
_GATE_GAIN = 1.1  # keeps the sigmoid near its linear range
_CENTRE_VARIANCE_FRACTION = 0.9  # the rest is spread over all taps


@keras.saving.register_keras_serializable("dipst_tf")
class GatedDeltaOrthogonal(keras.Initializer):
    """Delta-orthogonal initialisation (Xiao et al. 2018, arXiv:1806.05393), scaled for a gated convolution.

    The kernel has shape (height, width, input_channels, 2 * filters): features first, then gates. Most of the
    features' variance is in an orthogonal centre tap, so a deep stack preserves its input's scale and colours.
    """

    def __call__(self, shape: Sequence[int], dtype: str | None = None) -> Tensor:
        height, width, input_channels, output_channels = shape
        filters = output_channels // 2
        noise = keras.initializers.VarianceScaling(distribution="uniform")(shape, dtype)
        feature_noise, gate_noise = ops.split(noise, 2, axis=-1)
        # An orthogonal matrix preserves the total variance, which a wider output shares among more channels.
        centre_gain = math.sqrt(_CENTRE_VARIANCE_FRACTION * max(1, filters / input_channels))
        centre = keras.initializers.Orthogonal(centre_gain)((input_channels, filters), dtype)
        delta = np.zeros((height, width, 1, 1), np.float32)
        delta[height // 2, width // 2] = 1
        features = delta * centre + math.sqrt(1 - _CENTRE_VARIANCE_FRACTION) * feature_noise
        return ops.concatenate([_FEATURE_GAIN * features, _GATE_GAIN * gate_noise], axis=-1)
