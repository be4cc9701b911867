"""The optimisers of the GAN and their learning rate schedule."""

import math

from dipst_tf.core.backend import Tensor, keras, ops
from dipst_tf.training.config import TrainingConfig

_EPSILON = 1e-8  # as in Yu's code; the default of Keras, 1e-7, damps the small gradients of deep layers
_MIN_MUON_CHANNELS = 8  # leaves the input and output layers to Adam, as Muon's authors advise


class ConvolutionMuon(keras.optimizers.Muon):
    """Muon (Jordan et al. 2024) on convolution kernels. The Keras class orthogonalises only 2-D variables."""

    def _should_use_adamw(self, variable: keras.Variable) -> bool:
        return len(variable.shape) != 4 or min(variable.shape[2:]) < _MIN_MUON_CHANNELS

    def zeropower_via_newtonschulz5(self, x: Tensor, steps: int) -> Tensor:
        return ops.reshape(super().zeropower_via_newtonschulz5(_flatten_kernel(x), steps), x.shape)

    def lr_adjust(self, x: Tensor) -> Tensor:
        return ops.reshape(super().lr_adjust(_flatten_kernel(x)), x.shape)


def _flatten_kernel(kernel: Tensor) -> Tensor:
    return ops.reshape(kernel, (-1, kernel.shape[-1]))


def build_optimizer(
    model: keras.Model, algorithm: str, peak_rate: float, config: TrainingConfig
) -> keras.Optimizer:
    """Build "adam" or "muon" for `model`, with the recipe's betas, linear warm-up and cosine decay."""
    warmup_steps = max(config.warmup_steps, 1)
    decay_steps = config.decay_steps or math.inf

    # Keras's CosineDecay starts after its warm-up, where this one overlaps it, and it rounds differently.
    def compute_learning_rate() -> Tensor:
        step = ops.cast(optimizer.iterations, "float32")
        decay = (1 + ops.cos(math.pi * ops.minimum(step / decay_steps, 1))) / 2
        return peak_rate * ops.minimum((step + 1) / warmup_steps, 1) * decay

    if algorithm == "muon":
        optimizer = ConvolutionMuon(
            compute_learning_rate,
            *config.betas,
            momentum=config.betas[0],
            epsilon=_EPSILON,
            weight_decay=None,
            adam_weight_decay=None,
        )
    else:
        optimizer = keras.optimizers.Adam(compute_learning_rate, *config.betas, epsilon=_EPSILON)
    optimizer.build(model.trainable_variables)
    return optimizer
