"""Trains the detector's head on frozen features: once on all data, and once without each fold of real pictures."""

import logging
import math
from collections.abc import Collection
from pathlib import Path

import numpy as np

from dipst_tf.core.atomic import write_atomically
from dipst_tf.core.backend import Tensor, keras, ops
from dipst_tf.networks.detector import save_weights
from dipst_tf.networks.detector_head import build_detector_head
from dipst_tf.training.detector.head_data import FOLDS, LabelledPixels, list_scenes, sample_labelled_pixels

_LEARNING_RATE = 4e-3
_WEIGHT_DECAY = 0.3
_MAX_SAMPLE_COUNT = 20_000
_INTACT_WEIGHT = 2.0  # a false mark is the worse error

log = logging.getLogger(__name__)


def train_head(data: Path, run: Path, steps: int = 1500, batch_size: int = 512, scene_count: int = 2000) -> None:
    """Write `run`/detector_head.safetensors, and a head in `run`/held_out for each of `FOLDS`."""
    pixels, sources = load_labelled_pixels(data, run / "pixels", scene_count)
    save_weights(fit_head(pixels, sources, (), steps, batch_size), run / "detector_head.safetensors")
    for index, fold in enumerate(FOLDS):
        save_weights(fit_head(pixels, sources, fold, steps, batch_size), run / "held_out" / f"{index}.safetensors")


def load_labelled_pixels(data: Path, cache_directory: Path, scene_count: int) -> tuple[LabelledPixels, np.ndarray]:
    """Return the pixels of all scenes, and (N, 2) the names of the real pictures in each pixel's scene."""
    parts, sources = [], []
    for index, make_scene in enumerate(list_scenes(data, scene_count)):
        path = cache_directory / f"{index:05}.npz"
        if not path.exists():
            scene = make_scene()
            pixels = sample_labelled_pixels(scene, np.random.default_rng(index))
            with write_atomically(path) as file:
                np.savez(file, sources=np.array(scene.sources, str), **pixels._asdict())
        with np.load(path) as stored:
            parts.append([stored[name] for name in LabelledPixels._fields])
            sources += [[*stored["sources"], "", ""][:2]] * len(parts[-1][0])
        if index % 100 == 0:
            log.info("Scene %d has its features.", index)
    return LabelledPixels(*map(np.concatenate, zip(*parts, strict=True))), np.array(sources)


def fit_head(
    pixels: LabelledPixels, sources: np.ndarray, held_out: Collection[str], steps: int, batch_size: int
) -> keras.Model:
    """Train a head on the `pixels` whose `sources` (N, 2) name no picture of `held_out`."""
    keras.utils.set_random_seed(0)
    indices = np.flatnonzero(~np.isin(sources, list(held_out)).any(axis=1))
    inputs = [pixels.broad_inputs[indices].astype(np.float32), pixels.fine_inputs[indices].astype(np.float32)]
    means, scales = zip(*map(_standardize_columns, inputs), strict=True)
    weights = pixels.loss_mask * np.where(pixels.damage.any(axis=1, keepdims=True), 1, np.float32(_INTACT_WEIGHT))
    targets = np.hstack([pixels.damage, weights]).astype(np.float32)[indices]

    def compute_loss(target: Tensor, logits: Tensor) -> Tensor:
        return ops.mean(ops.binary_crossentropy(target[:, :2], logits, from_logits=True) * target[:, 2:])

    head = build_detector_head(*(values.shape[1] for values in inputs))
    optimizer = keras.optimizers.AdamW(
        keras.optimizers.schedules.CosineDecay(_LEARNING_RATE, steps), _WEIGHT_DECAY
    )
    optimizer.exclude_from_weight_decay(
        [*head.get_layer("fine").weights, *head.get_layer("output").weights], ["bias"]
    )
    head.compile(optimizer, compute_loss, jit_compile=False)
    rng = np.random.default_rng(0)
    for _ in range(steps):
        batch = rng.integers(len(indices), size=batch_size)
        head.train_on_batch([values[batch] for values in inputs], targets[batch])
    # The standardisation is linear, so it moves into the first layers.
    for name, mean, scale in zip(("broad", "fine"), means, scales, strict=True):
        kernel, bias = head.get_layer(name).get_weights()
        kernel = (scale[:, None] * kernel).astype(np.float16).astype(np.float32)  # as it will be stored
        head.get_layer(name).set_weights([kernel, bias - mean @ kernel])
    return head


def _standardize_columns(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Bring the columns of `values` (N, C) to about unit variance in place. Return the means and factors."""
    sample = values[:: math.ceil(len(values) / _MAX_SAMPLE_COUNT)]
    means, deviations = sample.mean(axis=0), sample.std(axis=0)
    scales = 1 / (deviations + 0.1 * np.median(deviations))
    values -= means
    values *= scales
    return means, scales
