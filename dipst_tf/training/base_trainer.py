"""The two networks, their optimisers and their objectives, on any of Keras's backends."""

import abc
import contextlib
from collections.abc import Callable, Iterator, Sequence

from dipst_tf.core.backend import Tensor, keras, ops, resolve_precision
from dipst_tf.networks.discriminator import Discriminator
from dipst_tf.networks.generator import Generator
from dipst_tf.networks.vgg import VggFeatures
from dipst_tf.training import losses
from dipst_tf.training.config import TrainingConfig
from dipst_tf.training.examples import TrainingExamples
from dipst_tf.training.optimizers import build_optimizer

Scalars = dict[str, Tensor]
Objectives = Callable[[], tuple[list[Tensor], Scalars]]
Batch = tuple[Tensor, Tensor]
"""Images (N, H, W, 3) on [-1, 1], and masks (N, H, W, 1) that are 1 at the holes."""


def to_batch(pixels: Tensor, hole_mask: Tensor) -> Batch:
    """Convert uint8 `pixels` (N, H, W, 3) and a boolean `hole_mask` (N, H, W) to a `Batch`."""
    return ops.cast(pixels, "float32") / 127.5 - 1, ops.cast(hole_mask, "float32")[..., None]


class BaseTrainer(abc.ABC):
    """Defines the training step. Each backend's `Trainer` feeds and compiles it."""

    is_chief = True

    def __init__(self, config: TrainingConfig) -> None:
        self._config, precision = config, resolve_precision(config.precision)
        self._vgg = VggFeatures(precision, winograd=False) if config.perceptual_weight else None
        keras.utils.set_random_seed(config.seed)
        with self._enter_variable_scope():
            self.generator = Generator(config.architecture, config.widths, precision=precision)
            self.discriminator = Discriminator(config.discriminator_widths, precision=precision)
            self._optimizers = [
                build_optimizer(self.generator, config.optimizer, config.learning_rate, config),
                build_optimizer(self.discriminator, "adam", config.discriminator_learning_rate, config),
            ]
        self._models: list[keras.Model] = [self.generator, self.discriminator]
        self.ema_generator = Generator(config.architecture, config.widths, precision=precision)
        """The running average of the generator's weights: what is validated and saved for use."""
        self.ema_generator.set_weights(self.generator.get_weights())

    def _enter_variable_scope(self) -> contextlib.AbstractContextManager:
        """Return the context in which replicated variables are created."""
        return contextlib.nullcontext()

    def enter_numeric_settings(self) -> contextlib.AbstractContextManager:
        """Return the context in which the steps run."""
        return contextlib.nullcontext()

    def is_consistent_across_workers(self, *numbers: int) -> bool:
        """Whether every worker holds the same `numbers`."""
        return True

    @abc.abstractmethod
    def set_examples(self, examples: TrainingExamples) -> None:
        """Start reading at the step that `state` has reached."""

    @abc.abstractmethod
    def run_steps(self, count: int) -> Iterator[Scalars]:
        """Take `count` steps, and yield each one's scalars. `state` is up to date after the last."""

    @property
    def state(self) -> dict[str, Sequence[keras.Variable]]:
        """Everything that a resumed run needs."""
        return {
            "generator": self.generator.weights,
            "average": self.ema_generator.weights,
            "discriminator": self.discriminator.weights,
            "generator_adam": self._optimizers[0].variables,
            "discriminator_adam": self._optimizers[1].variables,
        }

    @property
    def step_count(self) -> Tensor:
        return ops.copy(self._optimizers[0].iterations)

    def _compute_objectives(self, image: Tensor, hole_mask: Tensor) -> tuple[list[Tensor], Scalars]:
        """Return the objective of each network from one forward pass, and the batch's losses and scores."""
        config = self._config
        stages = self.generator([image, hole_mask], training=True)
        composite = ops.where(hole_mask > 0.5, stages.pop("fill"), image)
        real = self.discriminator([image, hole_mask])
        fake = self.discriminator([composite, hole_mask])
        terms = {
            "l1": sum(losses.compute_l1(stage, image) for stage in stages.values()),
            "l2": sum(losses.compute_l2(stage, image) for stage in stages.values()),
            "adversarial": losses.compute_generator_hinge(fake),
        }
        adversarial_gate = ops.cast(self.step_count >= config.adversarial_from_step, "float32")
        loss = config.l1_weight * terms["l1"] + config.l2_weight * terms["l2"]
        loss += adversarial_gate * config.adversarial_weight * terms["adversarial"]
        if self._vgg:
            features = [
                self._vgg((image_data + 1) / 2, losses.PERCEPTUAL_BLOCK_COUNT) for image_data in (composite, image)
            ]
            terms["perceptual"] = losses.compute_perceptual_loss(*features)
            loss += config.perceptual_weight * terms["perceptual"]
            if config.texture_weight:
                terms["texture"] = losses.compute_texture_loss(*features)
                loss += config.texture_weight * terms["texture"]
        hinge = losses.compute_discriminator_hinge(real, fake)
        scalars = {f"loss/{name}": value for name, value in terms.items()}
        scalars |= {"loss/generator": loss, "loss/discriminator": hinge}
        return [loss, hinge], scalars | {"score/real": ops.mean(real), "score/fake": ops.mean(fake)}

    def _clip_gradient(self, gradient: Sequence[Tensor]) -> Sequence[Tensor]:
        """Scale one network's `gradient` so that its global norm is at most `clip_norm`."""
        if not (max_norm := self._config.clip_norm):
            return gradient
        norm = ops.sqrt(sum(ops.sum(ops.square(part)) for part in gradient))
        return [part * (max_norm / ops.maximum(norm, max_norm)) for part in gradient]

    def _update_average(self) -> None:
        step_count = ops.cast(self.step_count, "float32")
        decay = ops.minimum(
            self._config.average_decay, step_count / (9 + step_count)
        )  # a warm-up, so that the initial weights decay quickly
        for average, weight in zip(
            self.ema_generator.trainable_weights, self.generator.trainable_weights, strict=True
        ):
            average.assign(decay * average + (1 - decay) * weight)
