"""Trains the two U-Nets on simulated damage: the detector, and from it the network that fades craquelure."""

from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from dipst_tf.core.backend import USES_JAX, Tensor, keras, ops, resolve_precision
from dipst_tf.core.duration import DurationEstimator
from dipst_tf.networks.detector import build_craquelure_network, build_detector, load_weights, save_weights
from dipst_tf.networks.detector_input import build_detector_input
from dipst_tf.networks.weights import DETECTOR
from dipst_tf.training import checkpoints
from dipst_tf.training.base_trainer import Scalars
from dipst_tf.training.detector.craquelure import sample_craquelure_example
from dipst_tf.training.detector.synthetic import SyntheticDataset

if USES_JAX:
    from dipst_tf.training import jax_backend as backend
else:
    from dipst_tf.training import tensorflow_backend as backend  # type: ignore[no-redef]

_DETECTOR_CROP_SIZE = 128  # pixels
_CRAQUELURE_CROP_SIZE = 80  # pixels
_LEARNING_RATE = 2e-3
_WARMUP_STEPS = 200
_DECAY_FRACTION = 0.8
_KIND_WEIGHTS = np.array([1.5, 1], np.float32)  # cracks cover fewer pixels
_PRESENCE_WEIGHT = 0.1
_CHECKPOINT_INTERVAL = 1000  # steps
_VALIDATION_EXAMPLE_COUNT = 256

ExampleLoader = Callable[[SyntheticDataset, int], Sequence[np.ndarray]]
"""Returns the network's input, its target and the weights of the errors."""


def train_detector(data: Path, run: Path, steps: int = 26_000, batch_size: int = 8) -> None:
    """Train, or resume, and write `run`/detector.safetensors in the format that the package ships."""

    def load_example(dataset: SyntheticDataset, index: int) -> tuple[np.ndarray, ...]:
        rgb, damage, loss_mask = dataset[index]
        return build_detector_input(rgb), damage, loss_mask

    def compute_objective(logits: Tensor, damage: Tensor, loss_mask: Tensor) -> Tensor:
        errors = ops.binary_crossentropy(ops.cast(damage, "float32"), logits, from_logits=True)
        return ops.mean(errors * ops.cast(loss_mask, "float32") * _KIND_WEIGHTS)

    keras.utils.set_random_seed(0)
    detector = build_detector(resolve_precision("auto"))
    datasets = [SyntheticDataset(data, _DETECTOR_CROP_SIZE, held_out=held_out) for held_out in (False, True)]
    _train_network(detector, datasets, load_example, compute_objective, run, steps, batch_size)


def train_craquelure_network(data: Path, run: Path, steps: int = 5000, batch_size: int = 6) -> None:
    """Fine-tune the shipped detector under a new last layer, and write `run`/craquelure.safetensors."""

    def compute_objective(prediction: Tensor, target: Tensor, is_cracked: Tensor) -> Tensor:
        # The change is learnt from cracked paint alone. If it also had to decide whether there are cracks, that
        # decision would vary from place to place, and leave smooth patches.
        change_errors = ops.mean(ops.square(prediction[..., :3] - target), axis=(1, 2, 3))
        presence_errors = ops.binary_crossentropy(
            is_cracked, ops.mean(prediction[..., 3], axis=(1, 2)), from_logits=True
        )
        return ops.mean(change_errors * is_cracked + _PRESENCE_WEIGHT * presence_errors)

    keras.utils.set_random_seed(0)
    network = build_craquelure_network(resolve_precision("auto"))
    detector = load_weights(build_detector(), DETECTOR.find(None))
    head_weights = network.get_layer("head").get_weights()
    network.set_weights(detector.get_weights()[: -len(head_weights)] + head_weights)
    datasets = [SyntheticDataset(data, _CRAQUELURE_CROP_SIZE, held_out=held_out) for held_out in (False, True)]
    _train_network(network, datasets, sample_craquelure_example, compute_objective, run, steps, batch_size)


def _train_network(
    network: keras.Model,
    datasets: Sequence[SyntheticDataset],
    load_example: ExampleLoader,
    compute_objective: Callable[[Tensor, Tensor, Tensor], Tensor],
    run: Path,
    steps: int,
    batch_size: int,
) -> None:
    """Train on the first of `datasets` and validate on the second, from any checkpoint in `run`."""
    optimizer = keras.optimizers.Muon(
        _LEARNING_RATE, weight_decay=0.02, adam_lr_ratio=2, global_clipnorm=1.0, exclude_layers=["head"]
    )
    optimizer.build(network.trainable_weights)
    state = {network.name: network.weights, "optimizer": optimizer.variables}
    checkpoint = run / "checkpoint.safetensors"
    if checkpoint.exists():
        checkpoints.load_checkpoint(checkpoint, state)

    def run_step(image: Tensor, target: Tensor, weights: Tensor) -> Scalars:
        def compute_objectives() -> tuple[list[Tensor], Scalars]:
            objective = compute_objective(network(image)[0], target, weights)
            return [objective], {"objective": objective}

        step = ops.cast(optimizer.iterations + 1, "float32")
        fade = ops.minimum(step / _WARMUP_STEPS, (steps + 1 - step) / (_DECAY_FRACTION * steps))
        optimizer.learning_rate = _LEARNING_RATE * ops.minimum(fade, 1)
        (gradient,), scalars = backend.compute_gradients(compute_objectives, [network])
        optimizer.apply(gradient, network.trainable_weights)
        return scalars

    dataset, validation_dataset = datasets
    step_count = int(optimizer.iterations)
    batches = backend.iterate_batches(lambda index: load_example(dataset, index), batch_size, step_count)
    examples = [load_example(validation_dataset, index) for index in range(_VALIDATION_EXAMPLE_COUNT)]
    images, targets, weights = map(np.stack, zip(*examples, strict=True))
    run_steps = backend.compile_train_step(run_step, [*network.weights, *optimizer.variables])
    predict = backend.compile_predictor(network)
    estimator = DurationEstimator(steps - step_count, "validation")
    while step_count < steps:
        objectives = []
        for scalars in run_steps(islice(batches, min(_CHECKPOINT_INTERVAL, steps - step_count))):
            objectives.append(scalars["objective"])
            estimator.record_step()
        step_count += len(objectives)
        save_weights(network, run / f"{network.name}.safetensors")
        checkpoints.save_checkpoint(checkpoint, state, checkpoints.CheckpointMetadata(0, ""))
        validation = float(compute_objective(predict(images)[0], targets, weights))
        print(f"Step {step_count}: objective {np.mean(objectives):.4f}, held out {validation:.4f}", flush=True)
