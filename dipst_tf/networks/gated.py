"""The gated convolution, and the plain and partial ones that the GAN paper compares it with."""

from typing import Any

import numpy as np

from dipst_tf.core.backend import USES_JAX, Tensor, keras, ops
from dipst_tf.networks import cpu
from dipst_tf.networks.cpu.convolution import convolve, convolve_upsampled, get_graph_constant
from dipst_tf.networks.initializers import GatedDeltaOrthogonal

if not USES_JAX:
    from dipst_tf.networks.cpu.compiled_gate import apply_compiled_gate


@keras.saving.register_keras_serializable("dipst_tf")
class PlainConv2D(keras.layers.Layer):
    """A square, zero-padded convolution with a bias and an activation.

    With `upsample`, a 3 x 3 one first doubles its input's height and width by nearest neighbours.
    """

    _KERNELS_PER_FILTER = 1

    def __init__(
        self,
        filters: int,
        size: int = 3,
        *,
        stride: int = 1,
        dilation: int = 1,
        upsample: bool = False,
        activation: str = "elu",
        initializer: Any = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.filters = filters
        self.size = size
        self.stride = stride
        self.dilation = dilation
        self.upsample, self.activation = upsample, activation
        self.initializer = keras.initializers.get(initializer or self._create_initializer())

    def _create_initializer(self) -> keras.Initializer:
        return keras.initializers.GlorotUniform()

    def build(self, features_shape: tuple) -> None:
        kernels = self.filters * self._KERNELS_PER_FILTER
        self.kernel = self.add_weight((self.size, self.size, features_shape[-1], kernels), self.initializer)
        self.bias = self.add_weight((kernels,), "zeros")

    def call(self, features: Tensor) -> Tensor:
        return self._activate(self._convolve(features, self.kernel) + self.bias)

    def _convolve(self, features: Tensor, kernel: Tensor) -> Tensor:
        if self.upsample:
            return convolve_upsampled(features, kernel)
        return convolve(features, kernel, self.stride, self.dilation)

    def _activate(self, features: Tensor) -> Tensor:
        return keras.activations.get(self.activation)(features)

    def compute_output_shape(self, features_shape: tuple) -> tuple:
        batch, *sizes, _ = features_shape
        sizes = [size and (2 * size if self.upsample else -(-size // self.stride)) for size in sizes]
        return (batch, *sizes, self.filters)

    def get_config(self) -> dict[str, Any]:
        keys = ("filters", "size", "stride", "dilation", "upsample", "activation")
        config = {key: getattr(self, key) for key in keys}
        return super().get_config() | config | {"initializer": keras.initializers.serialize(self.initializer)}


@keras.saving.register_keras_serializable("dipst_tf")
class GatedConv2D(PlainConv2D):
    """activation(conv_f(x)) * sigmoid(conv_g(x)) (Yu et al. 2019), from one convolution split in two."""

    _KERNELS_PER_FILTER = 2

    def _create_initializer(self) -> keras.Initializer:
        return GatedDeltaOrthogonal()

    def call(self, features: Tensor, training: bool = False) -> Tensor:
        if cpu.is_enabled() and not self.upsample and not training:
            # With two convolutions, oneDNN fuses the activation into the first.
            frozen = get_graph_constant(self.kernel)
            kernels = ops.split(self.kernel, 2, axis=-1) if frozen is None else np.split(frozen, 2, axis=-1)
            halves = zip(kernels, ops.split(self.bias, 2), strict=True)
            feature, gate = (self._convolve(features, kernel) + bias for kernel, bias in halves)
        else:
            activations = self._convolve(features, self.kernel) + self.bias
            if training and self.activation == "elu" and cpu.is_enabled():
                return apply_compiled_gate(activations)
            feature, gate = ops.split(activations, 2, axis=-1)
        return self._activate(feature) * ops.sigmoid(gate)


@keras.saving.register_keras_serializable("dipst_tf")
class PartialConv2D(PlainConv2D):
    """Convolves only the valid positions and rescales for the rest (Liu et al. 2018).

    The last channel of its input and of its output is 1 where the others are valid.
    """

    def build(self, features_shape: tuple) -> None:
        super().build((*features_shape[:-1], features_shape[-1] - 1))

    def call(self, features: Tensor) -> Tensor:
        valid = features[..., -1:]
        count = ops.stop_gradient(self._convolve(valid, np.ones((self.size, self.size, 1, 1), self.compute_dtype)))
        output_valid = ops.minimum(count, 1)
        sums = self._convolve(features[..., :-1] * valid, self.kernel)
        output = self._activate(sums * (self.size**2 / ops.maximum(count, 1)) + self.bias)
        return ops.concatenate([output * output_valid, output_valid], axis=-1)

    def compute_output_shape(self, features_shape: tuple) -> tuple:
        return (*super().compute_output_shape(features_shape)[:-1], self.filters + 1)
