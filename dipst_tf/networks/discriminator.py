"""SN-PatchGAN (Yu et al. 2019), with spectral normalisation as Miyato et al. (2018) give it."""

from collections.abc import Sequence
from typing import Any

from dipst_tf.core.backend import Tensor, keras, ops
from dipst_tf.networks.gated import PlainConv2D
from dipst_tf.networks.precision import use_precision


def _normalize_vector(vector: Tensor) -> Tensor:
    return vector * ops.rsqrt(ops.maximum(ops.sum(ops.square(vector)), 1e-12))


@keras.saving.register_keras_serializable("dipst_tf")
class SpectralConv2D(PlainConv2D):
    """Convolves with W / sigma, where sigma is differentiable and in float32.

    Keras's own wrapper overwrites W, passes no gradient through sigma, and rounds W to bfloat16.
    """

    def build(self, features_shape: tuple) -> None:
        rows = self.size**2 * features_shape[-1]
        shape = (self.size, self.size, features_shape[-1], self.filters)
        self.kernel = self.add_weight(shape, self.initializer, autocast=False)
        self.bias = self.add_weight((self.filters,), "zeros")
        # The leading singular vectors of the kernel as a matrix, as far as they are known.
        self.left = self.add_weight((rows, 1), "zeros", trainable=False, autocast=False)
        self.right = self.add_weight((self.filters, 1), "random_normal", trainable=False, autocast=False)
        self.run_power_iteration()

    def run_power_iteration(self) -> None:
        """Update the estimates of the leading singular vectors by one power iteration."""
        matrix = ops.reshape(self.kernel, (-1, self.filters))
        left = _normalize_vector(ops.matmul(matrix, self.right))
        self.left.assign(left)
        self.right.assign(_normalize_vector(ops.matmul(ops.transpose(matrix), left)))

    def compute_normalized_kernel(self) -> Tensor:
        sigma = ops.sum(self.left * ops.matmul(ops.reshape(self.kernel, (-1, self.filters)), self.right))
        return self.kernel / sigma

    def call(self, features: Tensor) -> Tensor:
        kernel = ops.cast(self.compute_normalized_kernel(), self.compute_dtype)
        return self._activate(self._convolve(features, kernel) + self.bias)


@keras.saving.register_keras_serializable("dipst_tf")
class Discriminator(keras.Model):
    """Maps an image (N, H, W, 3) on [-1, 1] and its hole mask (N, H, W, 1) to a map of scores.

    Above 0 means real.
    """

    def __init__(self, widths: Sequence[int], *, precision: str = "float32") -> None:
        image = keras.Input((None, None, 3))
        hole_mask = keras.Input((None, None, 1))
        with use_precision(precision):
            features = keras.layers.Concatenate()([image, hole_mask])
            for width in widths:
                # A single score stays linear: a leak would hide most of the gradient on poor fills.
                activation = "leaky_relu" if width > 1 else "linear"
                features = SpectralConv2D(width, 5, stride=2, activation=activation)(features)
        super().__init__([image, hole_mask], ops.cast(features, "float32"), name="discriminator")
        self.widths = list(widths)

    def run_power_iteration(self) -> None:
        """Update every layer's spectral norm. Call it once a step."""
        for layer in self.layers:
            if isinstance(layer, SpectralConv2D):
                layer.run_power_iteration()

    def get_config(self) -> dict[str, Any]:
        return {"version": 1, "widths": self.widths}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Discriminator":
        return cls(config["widths"])
