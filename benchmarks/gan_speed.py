"""Times gan.yaml's step and one 256 px inference against the same models in plain float32.

The baselines take the whole batch at once, keep their kernels in variables and compile nothing, under a plain
`tf.function`. The plainest also upsamples before it convolves, as the paper describes it.
"""

import argparse
import contextlib
import resource
from pathlib import Path
from unittest import mock

from processes import time_interleaved

from dipst_tf.cli.terminal import print_table
from dipst_tf.core.runtime import keras, resolve_precision, tf
from dipst_tf.networks import cpu, gated
from dipst_tf.networks.cpu.convolution import convolve
from dipst_tf.networks.inference import freeze_generator, load_frozen_generator
from dipst_tf.networks.weights import find_generator
from dipst_tf.training import trainer
from dipst_tf.training.config import load_training_config
from dipst_tf.training.dataset import split_dataset
from dipst_tf.training.examples import TrainingExamples
from dipst_tf.training.tf_data import iterate_training_batches

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
config = load_training_config("gan", {"data": str(parser.parse_args().data / "train")})
split, precision = split_dataset(config), resolve_precision("auto")
examples = TrainingExamples([split.directory / name for name in split.training], config)
image, hole_mask = batch = next(iterate_training_batches(examples, config, 0, tf.distribute.get_strategy()))
first_image, first_mask = image[:1], hole_mask[:1]


def build_baseline(*patches: contextlib.AbstractContextManager) -> tuple:
    """A step and an inference, traced with the tuning patched out."""
    with contextlib.ExitStack() as stack:
        for patch in (
            mock.patch.object(trainer, "_CPU_MICROBATCH_PIXELS", config.batch_size * config.size**2),
            mock.patch.object(cpu, "is_enabled", lambda: False),
            *patches,
        ):
            stack.enter_context(patch)
        plain = trainer.Trainer(config.model_copy(update={"precision": "float32"}))
        forward = tf.function(lambda: plain.ema_generator([first_image, first_mask]), autograph=False)
        plain.train_step(batch), forward()
    return lambda: plain.train_step(batch), forward


def upsample_then_convolve(features: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    return convolve(keras.layers.UpSampling2D(dtype=features.dtype.name)(features), kernel)


optimized_trainer = trainer.Trainer(config)
optimized_trainer.train_step(batch), optimized_trainer.train_step(batch)
print(f"Training peaks at {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.1f} GB.")
frozen, shipped = (
    freeze_generator(optimized_trainer.ema_generator),
    load_frozen_generator(find_generator(None), precision),
)
rgb, mask = first_image / 2 + 0.5, first_mask > 0
with mock.patch.object(gated, "convolve_upsampled", upsample_then_convolve):
    unfolded_trainer = trainer.Trainer(config)
    unfolded_generator = freeze_generator(unfolded_trainer.ema_generator)
    unfolded = (lambda: unfolded_trainer.train_step(batch), lambda: unfolded_generator(rgb, mask))
    for call in unfolded:
        call()
calls = {
    "Baseline": build_baseline(mock.patch.object(gated, "convolve_upsampled", upsample_then_convolve)),
    "gan.yaml without folded upsampling": unfolded,
    f"gan.yaml, {precision}": (lambda: optimized_trainer.train_step(batch), lambda: frozen(rgb, mask)),
}
steps = time_interleaved({name: step for name, (step, _) in calls.items()}, rounds=5)
forwards = {name: forward for name, (_, forward) in calls.items()} | {"Shipped": lambda: shipped(rgb, mask)}
inferences = time_interleaved(forwards, rounds=40)
for title, times, count in (("Step, an image", steps, config.batch_size), ("Inference", inferences, 1)):
    print_table(
        [title, "Seconds", "Times as fast"],
        ([name, f"{took / count:.3f}", f"{times['Baseline'] / took:.2f}"] for name, took in times.items()),
    )
